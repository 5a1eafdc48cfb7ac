"""Trains one stage before the task, whatever its objective."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic

import torch
from torch import Tensor

from .._contracts.nn.backbone import Backbone
from .._contracts.stages import MaskedLM, Pretraining
from .checkpoint import Checkpoint
from .schedule import Schedule
from .trainer import Item, Items, Objective, Trainer


@dataclass(frozen=True)
class PreparedStage(Generic[Item]):
    model: Objective[Item]
    training: Items[Item]
    held_out: Items[Item]
    reported_loss: Callable[[Sequence[Item], Sequence[Item]], Tensor]
    """A micro-batch's share of the loss that is reported on the held-out items."""
    schedule: Schedule
    seed: int
    report: Mapping[str, Any]
    """What is known of it before it trains."""


def stage_schedule(stage: MaskedLM | Pretraining, backbone: Backbone) -> Schedule:
    return Schedule(
        epochs=stage.epochs,
        learning_rate=stage.learning_rate,
        batch_size=stage.batch_size,
        max_length=min(stage.max_length, backbone.max_length),
    )


def train_stage(
    stage: PreparedStage[Item], trainer: Trainer, title: str, checkpoint: Checkpoint
) -> dict[str, Any]:
    """Train in place, and report the loss on items that it did not train on."""
    # Drawn once, so that any masks are the same before and after.
    fixed = [stage.held_out[index] for index in range(len(stage.held_out))]

    def held_out_loss() -> float:
        shares = trainer.evaluate(stage.model, fixed, lambda part: stage.reported_loss(part, fixed))
        return torch.stack(shares).sum().item()

    before = held_out_loss()
    with checkpoint.measuring(trainer.device.kind):
        trainer.train(
            stage.model, stage.training, stage.schedule, stage.seed, title, checkpoint=checkpoint
        )
    losses = {"before": before, "after": held_out_loss()}
    return {
        **stage.report,
        "held_out_loss": losses,
        "peak_memory_bytes": checkpoint.peak_memory,
        "seconds": checkpoint.seconds,
    } | trainer.sharing.record
