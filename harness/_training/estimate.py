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
_LEAST_STEPS, _LEAST_SECONDS = 2, 3.0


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
) -> Estimate:
    """This changes the model's weights."""
    first_epoch = plan_batches(len(items), replace(schedule, epochs=1), 0, matches)
    batches = [[items[i] for i in batch] for batch in islice(first_epoch, _BATCHES_SIZED)]
    sizes = np.array([sum(map(model.tokens, batch)) for batch in batches])
    steps = schedule.steps(len(items))

    with peak_memory(trainer.device.kind) as peak:
        model.to(trainer.device.kind).train()
        optimizer = Optimizer(model, schedule, max(steps, 1), trainer.device)

        def take(some: Sequence[Sequence[Item]]) -> float:
            started = time.perf_counter()
            for batch in some:
                loss = trainer.backward(model, batch, optimizer.scaler)
                optimizer.update(0)
            loss.item()  # Waits for a GPU.
            return time.perf_counter() - started

        # The first update makes the optimizer's state, which the largest batch must find in place.
        largest = batches[sizes.argmax()]
        take([largest[:1]])
        pace = take([largest])
        count = min(len(batches), max(_LEAST_STEPS, int(_LEAST_SECONDS / pace)))
        # Evenly spread from the smallest batch to the largest.
        chosen = sizes.argsort()[((np.arange(count) + 0.5) * len(batches) / count).astype(int)]
        per_token = take([batches[index] for index in chosen]) / sizes[chosen].sum()
        frozen = any(isinstance(module, Frozen) for module in model.modules())
        return Estimate(float(per_token * sizes.mean() * steps), peak(), at_most=frozen)
