"""Predicts a training's time and memory from a few of its own steps."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from .._model.frozen import Frozen
from .batches import Matches, plan_batches
from .memory import peak_memory
from .optimizer import Optimizer
from .schedule import Schedule
from .trainer import Item, Items, Objective, Trainer

_BATCHES_SIZED = 500
_LEAST_STEPS, _LEAST_SECONDS = 3, 5.0


@dataclass(frozen=True)
class Estimate:
    seconds: float
    peak_memory_bytes: int
    at_most: bool
    """Whether later steps will be faster, as they are once a frozen encoder has read its rows."""


def estimate_training(
    trainer: Trainer,
    model: Objective[Item],
    items: Items[Item],
    schedule: Schedule,
    matches: Matches | None = None,
    validation: Sequence[Item] = (),
) -> Estimate:
    """`validation` is scored after each epoch. This changes the model's weights."""
    first_epoch = plan_batches(len(items), replace(schedule, epochs=1), 0, matches)
    batches = [[items[i] for i in batch] for batch in islice(first_epoch, _BATCHES_SIZED)]
    sizes = np.array([trainer.tokens(model, batch) for batch in batches])
    steps = schedule.steps(len(items))

    with peak_memory(trainer.device.kind) as peak:
        model.to(trainer.device.kind).train()
        optimizer = Optimizer(model, schedule, max(steps, 1), trainer.device)

        def step(batch: Sequence[Item]) -> float:
            started = time.perf_counter()
            trainer.step(model, batch, optimizer, 0).sum().item()  # Waits for a GPU.
            return time.perf_counter() - started

        # The first update makes the optimizer's state, which the largest batch must find in place.
        largest = batches[sizes.argmax()]
        step(largest[:1])
        step(largest)
        # Batches of the usual size, and their median, since a busy moment can slow any one step.
        spent, rates = 0.0, list[float]()
        for index in np.abs(sizes - sizes.mean()).argsort()[: max(_LEAST_STEPS, len(sizes) // 2)]:
            spent += (seconds := step(batches[index]))
            rates.append(seconds / sizes[index])
            if len(rates) >= _LEAST_STEPS and spent >= _LEAST_SECONDS:
                break
        seconds = float(np.median(rates) * sizes.mean() * steps)
        best_weights = 0
        if validation:
            seconds += schedule.epochs * _scoring_seconds(trainer, model, validation)
            if trainer.device.kind == "cpu":  # The best epoch's weights wait in the host's memory.
                best_weights = sum(p.nbytes for p in model.parameters() if p.requires_grad)
        frozen = any(isinstance(module, Frozen) for module in model.modules())
        return Estimate(seconds, peak() + best_weights, at_most=frozen)


def _scoring_seconds(trainer: Trainer, model: Objective[Item], items: Sequence[Item]) -> float:
    micro_batch, started = next(trainer.micro_batches(model, items)), time.perf_counter()
    trainer.evaluate(model, micro_batch, lambda part: model.loss(part, part))[0].sum().item()
    share = trainer.tokens(model, micro_batch) / trainer.tokens(model, items)
    return (time.perf_counter() - started) / share
