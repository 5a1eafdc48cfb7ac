"""How far training has moved each layer (section 6.4 of the OK-Transformer paper)."""

import math
from typing import get_args

import torch
from torch import Tensor, nn

from .._contracts.models import MATRICES
from .._contracts.nn.backbone import Backbone
from .._contracts.nn.roles import Role

_ROLES = dict(zip(MATRICES, get_args(Role), strict=True))


class WeightDrift:
    """Notes the pretrained weight matrices, before any stage or injector has touched them.

    It follows the parameters themselves and not their names, which change when an injector wraps
    a projection. It keeps no copy of them, but reads the model's files again when it measures.
    """

    def __init__(self, backbone: Backbone) -> None:
        self._read_saved, self._dtype = backbone._saved_weights, backbone.dtype
        self._layers = [
            {
                matrix: {
                    f"{name}.weight": module.get_parameter("weight")
                    for name, module in backbone.projections(role, layer).items()
                }
                for matrix, role in _ROLES.items()
            }
            for layer in range(backbone.depth if backbone.layer_modules() else 0)
        ]
        # Loading may rearrange a saved tensor, which its first row then shows.
        self._first_rows = {
            name: weight.detach()[0].clone()
            for layer in self._layers
            for weights in layer.values()
            for name, weight in weights.items()
        }

    def measure(self, model: nn.Module) -> list[dict[str, float]]:
        """Each layer's L1 distances, without any matrix that was replaced, reshaped or adapted.

        A fused projection counts whole for each of its roles, and a gated MLP's inputs add up.
        """
        # peft leaves the matrix as it is, and adds its own beside it.
        adapted = (getattr(module, "base_layer", None) for module in model.modules())
        in_use = set(model.parameters()) - {getattr(layer, "weight", None) for layer in adapted}
        saved = self._read_saved()

        def distance(name: str, weight: Tensor) -> float:
            if weight not in in_use or name not in saved or saved[name].shape != weight.shape:
                return math.nan
            before = saved[name].to(self._dtype)
            if not torch.equal(before[0], self._first_rows[name].cpu()):
                return math.nan
            return (weight.detach().cpu().float() - before).abs().sum().item()

        return [
            {
                matrix: round(total, 4)
                for matrix, weights in layer.items()
                if weights and math.isfinite(total := sum(map(distance, weights, weights.values())))
            }
            for layer in self._layers
        ]
