"""Ends a training with the weights of its best epoch."""

from collections.abc import Callable

from torch import Tensor, nn

from .._contracts.metrics import best_of
from .weights import Changing, set_weights


class BestEpoch:
    """Scores the validation set after each epoch, and remembers the best epoch's weights."""

    def __init__(self, score: Callable[[], float | None]) -> None:
        self._score = score
        self.scores: list[float | None] = []
        self.weights: dict[str, Tensor] = {}

    def consider(self, model: nn.Module, changing: Changing) -> None:
        self.scores.append(self._score())
        if best_of(self.scores) == len(self.scores) - 1:
            weights = changing.weights().items()
            self.weights = {name: tensor.to("cpu", copy=True) for name, tensor in weights}
        model.train()

    def restore(self, model: nn.Module, changing: Changing) -> None:
        if not self.scores:  # There was no epoch.
            self.consider(model, changing)
        set_weights(model, self.weights)
