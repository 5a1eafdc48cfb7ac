"""How far training has moved each layer (section 6.4 of the OK-Transformer paper)."""

import math

from torch import nn

from .._contracts.models import MATRICES
from .._contracts.nn.backbone import Backbone
from .packed import PackedBackbone

_MODULES = ("query", "key", "value", "attention_output", "mlp.0", "mlp.2")
_MATRICES = dict(zip(MATRICES, _MODULES, strict=True))


class WeightDrift:
    """Remembers the pretrained weight matrices, before any stage or injector has touched them.

    It follows the parameters themselves and not their names, which change when an injector wraps
    a layer. The general backbone does not say which matrix is which, so it has no drift.
    """

    def __init__(self, backbone: Backbone) -> None:
        self._layers = [
            {name: layer.get_parameter(f"{module}.weight") for name, module in _MATRICES.items()}
            for layer in (backbone.layers if isinstance(backbone, PackedBackbone) else ())
        ]
        self._pretrained = {
            matrix: matrix.detach().to("cpu", copy=True)
            for layer in self._layers
            for matrix in layer.values()
        }

    def measure(self, model: nn.Module) -> list[dict[str, float]]:
        """Each layer's L1 distances, without any matrix that was replaced, reshaped or adapted."""
        # peft leaves the matrix as it is, and adds its own beside it.
        adapted = (getattr(module, "base_layer", None) for module in model.modules())
        in_use = set(model.parameters()) - {getattr(layer, "weight", None) for layer in adapted}
        distances = {
            matrix: round((matrix.detach().cpu() - before).abs().sum().item(), 4)
            for matrix, before in self._pretrained.items()
            if matrix in in_use and matrix.shape == before.shape
        }
        finite = {matrix: value for matrix, value in distances.items() if math.isfinite(value)}
        return [
            {name: finite[matrix] for name, matrix in layer.items() if matrix in finite}
            for layer in self._layers
        ]
