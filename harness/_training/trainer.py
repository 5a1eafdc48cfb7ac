"""The one training loop. Every row of a leaderboard, and every stage, goes through it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor, nn

from .._errors import HarnessError
from .._hashing import derive_seed
from .._model.backbone import Backbone
from .._model.pieces import budgeted, divide
from .._progress import Progress
from .batches import Matches, plan_batches
from .best_epoch import BestEpoch
from .device import Device
from .optimizer import Optimizer
from .resume import Resume, State
from .schedule import Schedule
from .signals import postponed

Item = TypeVar("Item")
Drawn = TypeVar("Drawn", covariant=True)

# Reading a loss makes the host wait for the GPU, so losses are read in runs of this many.
_STEPS_PER_CHECK = 50
_LEAST_BUDGET = 256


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

    def counter(self) -> Callable[[Item], int]:
        """Says how many tokens each item in turn adds to one pass."""
        return self.tokens


@dataclass
class Trainer:
    device: Device
    progress: Progress
    token_budget: int | None = None
    """Tokens per pass. By default, what should fit the device. It halves if a GPU runs out."""

    def train(
        self,
        model: Objective[Item],
        items: Items[Item],
        schedule: Schedule,
        seed: int,
        title: str,
        *,
        matches: Matches | None = None,
        best: BestEpoch | None = None,
        resume: Resume | None = None,
        on_loss: Callable[[int, float], None] = lambda step, loss: None,
    ) -> list[float]:
        """Train in place, and return each step's loss."""
        steps = schedule.steps(len(items))
        model.to(self.device.kind).train()
        optimizer = Optimizer(model, schedule, steps, self.device)
        torch.manual_seed(derive_seed(seed, "dropout"))
        state = State(model, optimizer, best)
        if resume:
            resume.load(state)

        done, unread = len(state.losses), list[Tensor]()
        with self.progress.track(title, steps - done) as advance, postponed() as signals:
            for step, chosen in enumerate(plan_batches(len(items), schedule, seed, matches), 1):
                # Also for a step that is done, since taking an item can draw its masks.
                batch = [items[index] for index in chosen]
                if step <= done:
                    continue
                unread.append(self.backward(model, batch, optimizer.scaler))
                optimizer.update(step - 1)
                if best and step % (steps // schedule.epochs) == 0:
                    best.consider(model)
                stopping = bool(signals)
                saving = resume and (stopping or resume.due)
                if saving or len(unread) == _STEPS_PER_CHECK or step == steps:
                    _read(unread, state.losses, on_loss)
                if resume and saving:
                    resume.save(state)
                if stopping:
                    break
                advance()
        if best:
            best.restore(model)
        return state.losses

    def backward(
        self,
        model: Objective[Item],
        batch: Sequence[Item],
        scaler: torch.amp.GradScaler | None = None,
    ) -> Tensor:
        """Accumulate the batch's gradient, piece by piece, and return its loss."""

        def share(piece: list[Item]) -> Tensor:
            with self.device.autocast():
                loss = model.loss(piece, batch)
            (scaler.scale(loss) if scaler else loss).backward()
            return loss.detach()

        return torch.stack(self._each_piece(model, batch, share)).sum()

    def evaluate(
        self, model: Objective[Item], items: Sequence[Item], read: Callable[[list[Item]], Tensor]
    ) -> list[Tensor]:
        """What `read` gives for each piece, with dropout off."""
        model.to(self.device.kind).eval()
        with torch.no_grad(), self.device.autocast():
            return self._each_piece(model, items, read)

    def pieces(self, model: Objective[Item], items: Sequence[Item]) -> Iterator[list[Item]]:
        return divide(items, model.counter, self._budget(model))

    def tokens(self, model: Objective[Item], batch: Sequence[Item]) -> int:
        return sum(sum(map(model.counter(), piece)) for piece in self.pieces(model, batch))

    def _budget(self, model: Objective[Item]) -> int:
        layers, hidden_size = len(model.backbone.layers), model.backbone.hidden_size
        return self.token_budget or self.device.token_budget(layers, hidden_size)

    def _each_piece(
        self, model: Objective[Item], items: Sequence[Item], work: Callable[[list[Item]], Tensor]
    ) -> list[Tensor]:
        while True:
            budget = self._budget(model)
            try:
                with budgeted(budget):
                    return [work(piece) for piece in self.pieces(model, items)]
            except torch.OutOfMemoryError as error:
                if budget <= _LEAST_BUDGET:
                    raise HarnessError(
                        f"The device ran out of memory at {budget} tokens a pass. "
                        "Use a smaller model, or a device with more memory free."
                    ) from error
            # The pass that failed may have added a part of its gradient.
            model.zero_grad()
            self.token_budget = budget // 2
            self.progress.say(f"Out of memory; going on with --token-budget {self.token_budget}.")


def _read(unread: list[Tensor], losses: list[float], on_loss: Callable[[int, float], None]) -> None:
    """Move losses from the device to the list."""
    for step, loss in enumerate(torch.stack(unread).tolist(), start=len(losses) + 1):
        if not math.isfinite(loss):
            raise HarnessError(f"The loss became {loss} at step {step}. Try a lower --lr.")
        losses.append(loss)
        on_loss(step, loss)
    unread.clear()
