"""The one training loop. Every row of a leaderboard, and every stage, goes through it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from .._errors import HarnessError
from .._hashing import derive_seed
from .._model.backbone import Backbone
from .._progress import Progress
from .device import Device
from .schedule import Schedule

Item = TypeVar("Item")
Drawn = TypeVar("Drawn", covariant=True)

# Reading a loss makes the host wait for the GPU, so losses are read in runs of this many.
_STEPS_PER_CHECK = 50


class Items(Protocol[Drawn]):
    """A sequence, or something that draws an item afresh each time it is indexed."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Drawn: ...


class Objective(nn.Module, Generic[Item]):
    """A model together with its loss."""

    @property
    def backbone(self) -> Backbone:
        raise NotImplementedError

    def loss(self, piece: Sequence[Item], batch: Sequence[Item]) -> Tensor:
        """The piece's share of the batch's mean loss."""
        raise NotImplementedError

    def tokens(self, item: Item) -> int:
        raise NotImplementedError


@dataclass(frozen=True)
class Trainer:
    device: Device
    progress: Progress
    token_budget: int | None = None
    """Tokens per pass. By default, what fits the device."""

    def train(
        self,
        model: Objective[Item],
        items: Items[Item],
        schedule: Schedule,
        seed: int,
        title: str,
    ) -> list[float]:
        """Train in place, and return each step's loss."""
        steps = schedule.epochs * math.ceil(len(items) / schedule.batch_size)
        model.to(self.device.kind).train()
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        optimizer = _adamw(parameters, schedule)
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, _rise_and_fall(steps, schedule))
        torch.manual_seed(derive_seed(seed, "dropout"))

        losses: list[float] = []
        unread: list[Tensor] = []
        with self.progress.track(title, steps) as advance:
            for step, batch in enumerate(_batches(items, schedule, seed), start=1):
                unread.append(self.backward(model, batch))
                nn.utils.clip_grad_norm_(parameters, schedule.max_gradient_norm, foreach=True)
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
                if step % _STEPS_PER_CHECK == 0 or step == steps:
                    losses += _read(unread, first_step=len(losses) + 1)
                    unread.clear()
                advance()
        return losses

    def backward(self, model: Objective[Item], batch: Sequence[Item]) -> Tensor:
        """Accumulate the batch's gradient, piece by piece, and return its loss."""
        shares = []
        for piece in self.pieces(model, batch):
            try:
                with self.device.autocast():
                    share = model.loss(piece, batch)
                share.backward()
            except torch.OutOfMemoryError as error:
                raise HarnessError(
                    f"The device ran out of memory on {sum(map(model.tokens, piece)):,} tokens. "
                    "Give a --token-budget below that."
                ) from error
            shares.append(share.detach())
        return torch.stack(shares).sum()

    def evaluate(
        self, model: Objective[Item], items: Sequence[Item], read: Callable[[list[Item]], Tensor]
    ) -> list[Tensor]:
        """What `read` gives for each piece, with dropout off."""
        model.to(self.device.kind).eval()
        with torch.no_grad(), self.device.autocast():
            return [read(piece) for piece in self.pieces(model, items)]

    def pieces(self, model: Objective[Item], items: Sequence[Item]) -> Iterator[list[Item]]:
        """The items in order, in runs that fit the token budget."""
        budget = self.token_budget or self.device.token_budget(
            len(model.backbone.layers), model.backbone.hidden_size
        )
        piece: list[Item] = []
        held = 0
        for item in items:
            tokens = model.tokens(item)
            if piece and held + tokens > budget:
                yield piece
                piece, held = [], 0
            piece.append(item)
            held += tokens
        yield piece


def _batches(items: Items[Item], schedule: Schedule, seed: int) -> Iterator[list[Item]]:
    """The order depends on the seed alone, so it is the same for every injector."""
    for epoch in range(schedule.epochs):
        order = np.random.default_rng(derive_seed(seed, "order", epoch)).permutation(len(items))
        for start in range(0, len(items), schedule.batch_size):
            yield [items[index] for index in order[start : start + schedule.batch_size]]


def _adamw(parameters: Sequence[nn.Parameter], schedule: Schedule) -> torch.optim.AdamW:
    matrices = [parameter for parameter in parameters if parameter.ndim > 1]
    biases_and_norms = [parameter for parameter in parameters if parameter.ndim <= 1]
    groups = [
        {"params": matrices, "weight_decay": schedule.weight_decay},
        {"params": biases_and_norms, "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=schedule.learning_rate, fused=True)


def _rise_and_fall(steps: int, schedule: Schedule) -> Callable[[int], float]:
    # Never all of the steps, or a run of one step would learn nothing.
    rising = min(math.ceil(schedule.warmup * steps), steps - 1)
    return lambda step: step / rising if step < rising else (steps - step) / (steps - rising)


def _read(losses: list[Tensor], first_step: int) -> list[float]:
    values: list[float] = torch.stack(losses).tolist()
    for step, value in enumerate(values, start=first_step):
        if not math.isfinite(value):
            raise HarnessError(f"The loss became {value} at step {step}. Try a lower --lr.")
    return values
