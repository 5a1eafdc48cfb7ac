"""Ends a training with the weights of its best epoch."""

from collections.abc import Callable

from torch import Tensor, nn

from .._contracts.metrics import best_of


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    """With the buffers that a state dict leaves out, and each shared one once."""
    named = (*model.named_parameters(), *model.named_buffers())
    return {name: tensor.detach() for name, tensor in named}


def set_weights(model: nn.Module, weights: dict[str, Tensor]) -> None:
    for name, tensor in weights_of(model).items():
        tensor.copy_(weights[name])


class BestEpoch:
    """Scores the validation set after each epoch, and remembers the best epoch's weights."""

    def __init__(self, score: Callable[[], float | None]) -> None:
        self._score = score
        self.scores: list[float | None] = []
        self.weights: dict[str, Tensor] = {}

    def consider(self, model: nn.Module) -> None:
        self.scores.append(self._score())
        if best_of(self.scores) == len(self.scores) - 1:
            weights = weights_of(model).items()
            self.weights = {name: tensor.to("cpu", copy=True) for name, tensor in weights}
        model.train()

    def restore(self, model: nn.Module) -> None:
        if not self.scores:  # There was no epoch.
            self.consider(model)
        set_weights(model, self.weights)
