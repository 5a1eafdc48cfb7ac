"""The one training loop. Every row of a leaderboard, and every stage, goes through it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed
from .._contracts.nn.backbone import Backbone
from .._model.batching import budgeted, divide
from .._model.casting import sharing_copies
from .._plan.device import LEAST_BUDGET, Device
from .._plan.presets import Schedule
from .._progress import Progress
from .checkpoint import BestEpoch, Checkpoint, State, WeightChanges, set_weights
from .interruptions import Sharing, postponed
from .optimizer import Optimizer

Numbers = NDArray[np.integer]
Matches = Sequence[Numbers]
"""For each example, the entries that it retrieves."""

# Filling a batch looks at every example of a pool, so pools keep the time linear.
_BATCHES_PER_POOL = 128


def plan_batches(
    count: int, schedule: Schedule, seed: int, matches: Matches | None = None
) -> Iterator[Numbers]:
    """Each epoch has each example once. With `matches`, a batch's examples share descriptions."""
    size = schedule.batch_size
    for epoch in range(schedule.epochs):
        random = np.random.default_rng(derive_seed(seed, "order", epoch))
        if matches is None:
            yield from _chunks(random.permutation(count), size)
        else:
            yield from _sharing(matches, size, random)


def _chunks(order: Numbers, size: int) -> list[Numbers]:
    return [order[start : start + size] for start in range(0, len(order), size)]


def _sharing(matches: Matches, size: int, random: np.random.Generator) -> list[Numbers]:
    """After Cui and Chen (2023), with a greedy search in place of their spectral clustering."""
    uses = np.bincount(np.concatenate(matches))
    # Noise makes the pools differ between epochs.
    rank = np.argsort(np.argsort(-uses * random.uniform(1, 1.5, len(uses)), kind="stable"))
    alike = sorted(random.permutation(len(matches)), key=lambda i: sorted(rank[matches[i]]))
    batches = [
        batch
        for pool in _chunks(np.array(alike), _BATCHES_PER_POOL * size)
        for batch in _chunks(_gather(random.permutation(pool), matches, size), size)
    ]
    return [batches[index] for index in random.permutation(len(batches))]


def _gather(pool: Numbers, matches: Matches, size: int) -> Numbers:
    """The pool in batches. Each takes next the example whose descriptions it has the most of."""
    places: dict[int, list[int]] = {}
    for place, example in enumerate(pool):
        for entry in matches[example].tolist():
            places.setdefault(entry, []).append(place)
    users = {entry: np.array(examples) for entry, examples in places.items()}
    needed = np.array([max(1, len(matches[example])) for example in pool])

    order: list[int] = []
    while len(order) < len(pool):
        in_batch, covered = set[int](), np.zeros(len(pool))
        covered[order] = -np.inf
        for _ in range(min(size, len(pool) - len(order))):
            order.append(place := int(np.argmax(covered / needed)))
            covered[place] = -np.inf
            for entry in set(matches[pool[place]].tolist()) - in_batch:
                in_batch.add(entry)
                covered[users[entry]] += 1
    return pool[order]


Item = TypeVar("Item")
Output = TypeVar("Output")
Drawn = TypeVar("Drawn", covariant=True)

# Reading a loss makes the host wait for the GPU, so losses are read this many at a time.
_STEPS_PER_CHECK = 50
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
        through_layers = 8 * backbone.hidden_size * max(1, backbone.depth)
        return round(backbone.tokenizer.size / through_layers * reads)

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
        torch.manual_seed(derive_seed(seed, "dropout"))
        if not steps:
            if best:
                best.consider(model, WeightChanges.by_training(model))
            return []
        optimizer = Optimizer(model, schedule, steps, self.device)
        changes = WeightChanges.by_training(model)
        state = State(model, changes, optimizer, best, terms=[] if terms is None else terms)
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
                    best.consider(model, state.changes)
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
            set_weights(model, best.weights)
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

        return _side_by_side(self._each_micro_batch(model, batch, accumulate)).sum(0).squeeze(0)

    def evaluate(
        self, model: Objective[Item], items: Sequence[Item], read: Callable[[list[Item]], Output]
    ) -> list[Output]:
        """What `read` gives for each micro-batch, with dropout off."""
        model.to(self.device.kind).eval()
        with torch.no_grad(), self.device.autocast():
            return self._each_micro_batch(model, items, read)

    def micro_batches(self, model: Objective[Item], items: Sequence[Item]) -> Iterator[list[Item]]:
        return divide(items, model.counter, self.budget(model.backbone))

    def tokens(self, model: Objective[Item], batch: Sequence[Item]) -> int:
        return sum(
            sum(map(model.counter(), micro_batch))
            for micro_batch in self.micro_batches(model, batch)
        )

    def budget(self, backbone: Backbone) -> int:
        """Tokens per micro-batch."""
        layers, hidden_size = max(1, backbone.depth), backbone.hidden_size
        return self.token_budget or self.device.token_budget(layers, hidden_size)

    def _each_micro_batch(
        self, model: Objective[Item], items: Sequence[Item], work: Callable[[list[Item]], Output]
    ) -> list[Output]:
        while True:
            budget = self.budget(model.backbone)
            try:
                with budgeted(budget):
                    return [work(micro_batch) for micro_batch in self.micro_batches(model, items)]
            except torch.OutOfMemoryError as error:
                # Another budget draws other dropout masks, and neighbours must not change a result.
                self.sharing.raise_if_crowded(error)
                if budget <= LEAST_BUDGET:
                    raise HarnessError(
                        f"The device ran out of memory at {budget} tokens per micro-batch. "
                        "Use a smaller model, or a device with more memory free."
                    ) from error
            # The pass that failed may have added a part of its gradient.
            model.zero_grad()
            self.token_budget = budget // 2
            self.progress.say(f"Out of memory; going on with --token-budget {self.token_budget}.")


def _side_by_side(losses: Sequence[Tensor]) -> Tensor:
    """`[losses, 1]`, or `[losses, 2]` if any of them has a second term."""
    return nn.utils.rnn.pad_sequence([loss.view(-1) for loss in losses], batch_first=True)


def _read(unread: list[Tensor], state: State, on_loss: Callable[[int, float], None]) -> None:
    """Move losses from the device to the state's lists."""
    steps = _side_by_side(unread).tolist()
    for step, (loss, *term) in enumerate(steps, start=len(state.losses) + 1):
        if not math.isfinite(total := loss + sum(term)):
            raise HarnessError(f"The loss became {total} at step {step}. Try a lower --lr.")
        if term or state.terms:  # An injector may give its term at some steps alone.
            state.terms.extend([0] * (step - 1 - len(state.terms)) + (term or [0]))
        state.losses.append(loss)
        on_loss(step, loss)
    unread.clear()
