"""Ends a training with the weights of its best epoch."""

from collections.abc import Callable

from torch import Tensor, nn

from .._leaderboard.metrics import best_of


class BestEpoch:
    def __init__(self, score: Callable[[], float | None]) -> None:
        self._score = score
        self.scores: list[float | None] = []
        self.weights: dict[str, Tensor] = {}

    def consider(self, model: nn.Module) -> None:
        self.scores.append(self._score())
        if best_of(self.scores) == len(self.scores) - 1:
            self.weights = {
                name: parameter.detach().to("cpu", copy=True)
                for name, parameter in model.named_parameters()
            } | {name: buffer.to("cpu", copy=True) for name, buffer in model.named_buffers()}
        model.train()

    def restore(self, model: nn.Module) -> None:
        if not self.scores:  # There was no epoch.
            self.consider(model)
        # Not strict, since a shared parameter was kept under one of its names alone.
        model.load_state_dict(self.weights, strict=False)
