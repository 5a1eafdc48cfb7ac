"""One head per task shape, the same for every injector."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from .._contracts.tasks import Shape, Task
from .._errors import HarnessError
from .examples import Encoded
from .pretrained import Pretrained


class Head(nn.Module):
    """`forward` takes what the encoder gave and the examples, and gives `[examples, scores]`."""

    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Summed over the examples."""
        return functional.cross_entropy(scores, labels.long(), reduction="sum")

    def predict(self, scores: Tensor) -> list[float]:
        return scores.argmax(-1).tolist()


class Classification(Head):
    def __init__(self, pretrained: Pretrained, features: int | None, outputs: int) -> None:
        super().__init__()
        hidden = pretrained.backbone.hidden_size
        self.output = _fresh(features or hidden, outputs)
        self.pool: nn.Module = nn.Identity()
        if features is None:
            self.pool = nn.Sequential(pretrained.pooler or _fresh(hidden, hidden), nn.Tanh())
        self.dropout = nn.Dropout(pretrained.backbone.dropout.rate)

    def forward(self, states: Tensor, examples: Sequence[Encoded]) -> Tensor:
        # In fp32, since bf16 would round a regression's output to three digits.
        with torch.autocast(states.device.type, enabled=False):
            scores: Tensor = self.output(self.dropout(self.pool(states.float())))
        return scores


class Regression(Classification):
    def loss(self, scores: Tensor, labels: Tensor) -> Tensor:
        return functional.mse_loss(scores[:, 0], labels, reduction="sum")

    def predict(self, scores: Tensor) -> list[float]:
        return [round(value, 6) for value in scores[:, 0].tolist()]


def head_for(task: Task, pretrained: Pretrained, features: int | None) -> Head:
    match task.shape:
        case Shape.CLASSIFICATION:
            return Classification(pretrained, features, len(task.labels))
        case Shape.REGRESSION:
            return Regression(pretrained, features, 1)
    raise HarnessError(f"There is no head for {task.shape} tasks.")


def _fresh(inputs: int, outputs: int) -> nn.Linear:
    """Initialised as BERT's own layers are."""
    linear = nn.Linear(inputs, outputs)
    nn.init.normal_(linear.weight, std=0.02)
    nn.init.zeros_(linear.bias)
    return linear
