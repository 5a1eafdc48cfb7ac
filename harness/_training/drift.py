"""How far training has moved each layer (section 6.4 of the OK-Transformer paper)."""

from torch import Tensor

from .._model.backbone import Backbone

_MATRICES = {
    "query": "query",
    "key": "key",
    "value": "value",
    "attention_output": "attention_output",
    "intermediate": "mlp.0",
    "output": "mlp.2",
}

Snapshot = list[dict[str, Tensor]]


def snapshot(backbone: Backbone) -> Snapshot:
    return [
        {
            name: layer.get_parameter(f"{module}.weight").detach().to("cpu", copy=True)
            for name, module in _MATRICES.items()
        }
        for layer in backbone.layers
    ]


def drift(before: Snapshot, backbone: Backbone) -> list[dict[str, float]]:
    """The L1 distance of each layer's weight matrices."""
    return [
        {name: round((now[name] - then[name]).abs().sum().item(), 4) for name in _MATRICES}
        for then, now in zip(before, snapshot(backbone), strict=True)
    ]
