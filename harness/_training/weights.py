"""The weights that a training changes, which are all that it needs to save."""

import torch
from torch import Tensor, nn


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    """With the buffers that a state dict leaves out, and each shared one once."""
    named = (*model.named_parameters(), *model.named_buffers())
    return {name: tensor.detach() for name, tensor in named}


def set_weights(model: nn.Module, weights: dict[str, Tensor]) -> None:
    present = weights_of(model)
    for name, tensor in weights.items():
        present[name].copy_(tensor)


class Changing:
    """Made before a training starts, it gives the model's weights without the frozen ones."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        frozen = ((name, p) for name, p in model.named_parameters() if not p.requires_grad)
        self._checksums = {name: _checksum(parameter) for name, parameter in frozen}

    def weights(self) -> dict[str, Tensor]:
        # An injector may update a frozen weight itself, as in a moving average of others.
        return {
            name: tensor
            for name, tensor in weights_of(self._model).items()
            if name not in self._checksums or self._checksums[name] != _checksum(tensor)
        }


def _checksum(tensor: Tensor) -> int:
    bits = tensor.detach().flatten().view(torch.int32 if tensor.itemsize == 4 else torch.uint8)
    return int(bits.sum(dtype=torch.int32))
