"""The one training loop. Every row of a leaderboard, and every stage, goes through it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor, nn

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed
from .._contracts.nn.backbone import Backbone
from .._model.casting import sharing_copies
from .._model.micro_batches import budgeted, divide
from .._progress import Progress
from .batches import Matches, plan_batches
from .best_epoch import BestEpoch
from .checkpoint import Checkpoint, State
from .device import Device
from .optimizer import Optimizer
from .schedule import Schedule
from .sharing import Sharing
from .signals import postponed
from .weights import Changing

Item = TypeVar("Item")
Drawn = TypeVar("Drawn", covariant=True)

# Reading a loss makes the host wait for the GPU, so losses are read this many at a time.
_STEPS_PER_CHECK = 50
_LEAST_BUDGET = 256
_LEAST_SCALE = 2**-14


class Items(Protocol[Drawn]):
    """A sequence, or something that draws an item afresh each time it is indexed."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Drawn: ...


class Objective(nn.Module, Generic[Item]):
    """A model together with its loss."""

    @property
    def backbone(self) -> Backbone:
        raise NotImplementedError

    def loss(self, micro_batch: Sequence[Item], batch: Sequence[Item]) -> Tensor:
        """The micro-batch's share of the batch's mean loss: a number, or two that are added up."""
        raise NotImplementedError

    def tokens(self, item: Item) -> int:
        raise NotImplementedError

    def logit_tokens(self, reads: int) -> int:
        """What the vocabulary's logits for so many reads weigh, in tokens through the layers."""
        backbone = self.backbone
        return round(backbone.tokenizer.size / (8 * backbone.hidden_size * backbone.depth) * reads)

    def counter(self) -> Callable[[Item], int]:
        """Says how many tokens each item in turn adds to a micro-batch."""
        return self.tokens


@dataclass
class Trainer:
    """Trains and evaluates a model on one device, with gradient accumulation as memory needs."""

    device: Device
    progress: Progress
    token_budget: int | None = None
    """Tokens per micro-batch: by default, what should fit the device. It halves if that fails."""
    sharing: Sharing = field(default_factory=Sharing)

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
        checkpoint: Checkpoint | None = None,
        on_loss: Callable[[int, float], None] = lambda step, loss: None,
        terms: list[float] | None = None,
    ) -> list[float]:
        """Train in place, and return each step's loss. `terms` is filled with any second term."""
        steps = schedule.steps(len(items))
        model.to(self.device.kind).train()
        optimizer = Optimizer(model, schedule, steps, self.device)
        torch.manual_seed(derive_seed(seed, "dropout"))
        state = State(model, Changing(model), optimizer, best, terms=[] if terms is None else terms)
        if checkpoint:
            checkpoint.load(state)

        done, unread = len(state.losses), list[Tensor]()
        with self.progress.track(title, steps - done) as advance, postponed() as signals:
            for step, chosen in enumerate(plan_batches(len(items), schedule, seed, matches), 1):
                # Also for a step that is done, since taking an item can draw its masks.
                batch = [items[index] for index in chosen]
                if step <= done:
                    continue
                unread.append(self.step(model, batch, optimizer, step - 1))
                if best and step % (steps // schedule.epochs) == 0:
                    best.consider(model, state.changing)
                stopping = bool(signals)
                saving = checkpoint and (stopping or checkpoint.due or step == steps)
                if saving or len(unread) == _STEPS_PER_CHECK or step == steps:
                    _read(unread, state, on_loss)
                if checkpoint and saving:
                    checkpoint.save(state, finished=step == steps)
                if stopping:
                    break
                advance()
        if best:
            best.restore(model, state.changing)
        return state.losses

    def step(
        self, model: Objective[Item], batch: Sequence[Item], optimizer: Optimizer, step: int
    ) -> Tensor:
        """One update. In fp16, a batch whose gradient overflows is repeated at a lower scale."""
        random = self.device.random_state() if optimizer.scaler.is_enabled() else []
        while True:
            loss = self.backward(model, batch, optimizer.scaler)
            if optimizer.update(step):
                return loss
            if not loss.isfinite().all() or optimizer.scaler.get_scale() < _LEAST_SCALE:
                raise HarnessError(
                    f"The loss or its gradient overflows in fp16 at step {step + 1}, whatever the "
                    "loss scale. Use --precision bf16 or fp32, or a lower --lr."
                )
            self.device.set_random_state(random)

    def backward(
        self,
        model: Objective[Item],
        batch: Sequence[Item],
        scaler: torch.amp.GradScaler | None = None,
    ) -> Tensor:
        """Accumulate the batch's gradient, a micro-batch at a time, and return its loss."""

        def accumulate(micro_batch: list[Item]) -> Tensor:
            with self.device.autocast(), sharing_copies():
                loss = model.loss(micro_batch, batch)
            (scaler.scale(loss.sum()) if scaler else loss.sum()).backward()
            return loss.detach()

        return torch.stack(self._each_micro_batch(model, batch, accumulate)).sum(0)

    def evaluate(
        self, model: Objective[Item], items: Sequence[Item], read: Callable[[list[Item]], Tensor]
    ) -> list[Tensor]:
        """What `read` gives for each micro-batch, with dropout off."""
        model.to(self.device.kind).eval()
        with torch.no_grad(), self.device.autocast():
            return self._each_micro_batch(model, items, read)

    def micro_batches(self, model: Objective[Item], items: Sequence[Item]) -> Iterator[list[Item]]:
        return divide(items, model.counter, self._budget(model))

    def tokens(self, model: Objective[Item], batch: Sequence[Item]) -> int:
        return sum(
            sum(map(model.counter(), micro_batch))
            for micro_batch in self.micro_batches(model, batch)
        )

    def _budget(self, model: Objective[Item]) -> int:
        layers, hidden_size = max(1, model.backbone.depth), model.backbone.hidden_size
        return self.token_budget or self.device.token_budget(layers, hidden_size)

    def _each_micro_batch(
        self, model: Objective[Item], items: Sequence[Item], work: Callable[[list[Item]], Tensor]
    ) -> list[Tensor]:
        while True:
            budget = self._budget(model)
            try:
                with budgeted(budget):
                    return [work(micro_batch) for micro_batch in self.micro_batches(model, items)]
            except torch.OutOfMemoryError as error:
                # Another budget draws other dropout masks, and neighbours must not change a result.
                self.sharing.give_way(error)
                if budget <= _LEAST_BUDGET:
                    raise HarnessError(
                        f"The device ran out of memory at {budget} tokens per micro-batch. "
                        "Use a smaller model, or a device with more memory free."
                    ) from error
            # The pass that failed may have added a part of its gradient.
            model.zero_grad()
            self.token_budget = budget // 2
            self.progress.say(f"Out of memory; going on with --token-budget {self.token_budget}.")


def _read(unread: list[Tensor], state: State, on_loss: Callable[[int, float], None]) -> None:
    """Move losses from the device to the state's lists."""
    steps = torch.stack(unread).view(len(unread), -1).tolist()
    for step, (loss, *term) in enumerate(steps, start=len(state.losses) + 1):
        if not math.isfinite(total := loss + sum(term)):
            raise HarnessError(f"The loss became {total} at step {step}. Try a lower --lr.")
        state.losses.append(loss)
        state.terms.extend(term)
        on_loss(step, loss)
    unread.clear()
