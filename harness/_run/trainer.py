"""The one training loop. Every row of a leaderboard, and every stage, goes through it."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor, nn

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed
from .._contracts.nn.backbone import Backbone
from .._model.batching import budgeted, divide
from .._model.casting import sharing_copies
from .._plan.device import LEAST_BUDGET, Device
from .._plan.presets import Schedule
from .._progress import Progress
from .batches import Matches, plan_batches
from .checkpoint import BestEpoch, Checkpoint, State, WeightChanges, set_weights
from .interruptions import Sharing, postponed
from .optimizer import Optimizer
from .team import Team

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
    plugins: Sequence[str] = ()
    """The files that a process for another device must load."""
    team: Team = field(default_factory=Team)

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
        self._move(model).train()
        torch.manual_seed(derive_seed(seed, "dropout"))
        if not steps:
            if best:
                best.consider(model, WeightChanges.by_training(model))
            return []
        state = State(model, best, terms=[] if terms is None else terms)
        loop = _Loop(model, items, schedule, seed, matches)
        with self._together(loop, state, checkpoint) as trainer:
            loop.run(trainer, state, checkpoint, title, on_loss)
        if best:
            set_weights(model, best.weights)
        return state.losses

    @contextmanager
    def _together(
        self, loop: "_Loop[Item]", state: State, checkpoint: Checkpoint | None
    ) -> Iterator["Trainer"]:
        """This trainer, with a follower for each further device."""
        if self.device.count == 1:
            yield self
            return
        from .parallel import leading

        file = checkpoint.path if checkpoint else None
        follow = partial(loop.follow, self.device, self.token_budget, bool(state.best), file)
        with leading(self.device, self.plugins, follow) as team:
            yield replace(self, team=team)

    def _move(self, model: nn.Module) -> nn.Module:
        # Only if it must, since `to` also undoes the gathering of sharded layers.
        if any(t.device.type != self.device.kind for t in (*model.parameters(), *model.buffers())):
            with self._with_room():
                model.to(self.device.kind)
        return model

    @contextmanager
    def _with_room(self) -> Iterator[None]:
        """For what a smaller micro-batch would not make smaller."""
        try:
            yield
        except torch.OutOfMemoryError as error:
            self.sharing.raise_if_crowded(error)
            raise HarnessError(
                "The device has no room for the model's weights and AdamW's state. Give more "
                "--devices, train a LoRA with --baseline lora and --weights 4bit, or use a smaller "
                "model."
            ) from error

    def step(
        self, model: Objective[Item], batch: Sequence[Item], optimizer: Optimizer, step: int
    ) -> Tensor:
        """One update. In fp16, a batch whose gradient overflows is repeated at a lower scale."""
        random = self.device.random_state() if optimizer.scaler.is_enabled() else []
        while True:
            loss = self.backward(model, batch, optimizer.scaler)
            with self._with_room():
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
        self._move(model).eval()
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
        return self.team.size * (self.token_budget or self.device.token_budget(layers, hidden_size))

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
                if self.team.size > 1:  # The others could not follow a retry.
                    half = budget // self.team.size // 2
                    raise HarnessError(
                        f"A device ran out of memory. Give --token-budget {half}."
                    ) from error
                if budget <= LEAST_BUDGET:
                    raise HarnessError(
                        f"The device ran out of memory at {budget} tokens per micro-batch. "
                        "Use a smaller model, or a device with more memory free."
                    ) from error
            # The pass that failed may have added a part of its gradient.
            model.zero_grad()
            self.token_budget = budget // 2
            self.progress.say(f"Out of memory; going on with --token-budget {self.token_budget}.")


@dataclass(frozen=True)
class _Loop(Generic[Item]):
    """The steps of one training, which every process of its team goes through."""

    model: Objective[Item]
    items: Items[Item]
    schedule: Schedule
    seed: int
    matches: Matches | None

    def run(
        self,
        trainer: Trainer,
        state: State,
        checkpoint: Checkpoint | None,
        title: str,
        on_loss: Callable[[int, float], None],
    ) -> None:
        model, items, schedule, team = self.model, self.items, self.schedule, trainer.team
        steps, unread = schedule.steps(len(items)), list[Tensor]()
        with postponed() as signals, team.training(model.backbone):
            with trainer._with_room():
                state.begin(optimizer := Optimizer(model, schedule, steps, trainer.device, team))
            if checkpoint:
                checkpoint.load(state)
            done, batches = (
                len(state.losses),
                plan_batches(len(items), schedule, self.seed, self.matches),
            )
            with trainer.progress.track(title, steps - done) as advance:
                for step, chosen in enumerate(batches, 1):
                    # Also for a step that is done, since taking an item can draw its masks.
                    batch = [items[index] for index in chosen]
                    if step <= done:
                        continue
                    team.begin_step(self.seed, step)
                    unread.append(trainer.step(model, batch, optimizer, step - 1))
                    if state.best and step % (steps // schedule.epochs) == 0:
                        with team.alone():
                            state.best.consider(model, state.changes)
                    stopping, is_due = team.agree(
                        bool(signals), bool(checkpoint and checkpoint.due)
                    )
                    saving = checkpoint and (stopping or is_due or step == steps)
                    if saving or len(unread) == _STEPS_PER_CHECK or step == steps:
                        _read(unread, state, on_loss)
                    if checkpoint and saving:
                        checkpoint.save(state, finished=step == steps)
                    if stopping:
                        break
                    advance()

    def follow(
        self, device: Device, budget: int | None, validates: bool, file: Path | None, team: Team
    ) -> None:
        """The leader alone validates, reports, and decides when to stop or to save."""
        trainer = Trainer(device, Progress(), budget, team=team)
        state = State(self.model, _Waiting(lambda: None) if validates else None)
        checkpoint = Checkpoint(file, math.inf, Progress()) if file else None
        self.run(trainer, state, checkpoint, "", lambda *_: None)


class _Waiting(BestEpoch):
    def consider(self, model: nn.Module, changes: WeightChanges) -> None:
        pass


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
