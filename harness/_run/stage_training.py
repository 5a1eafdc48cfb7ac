"""Trains a stage in rounds, and prepares one whose loss the injector gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic

import torch
from torch import Tensor

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed
from .._contracts.nn.backbone import Backbone
from .._contracts.nn.encoder import Batch, Encoder
from .._contracts.stages import MaskedLM, Pretraining
from .._contracts.tasks import Decoding, Example, Shape
from .._model.examples import Encoded
from .._model.prompting import Prompting
from .._plan.presets import Schedule
from .checkpoint import Checkpoint
from .corpus import split_examples
from .encoding import Fact, Preprocessor
from .trainer import Item, Items, Objective, Trainer

ROUNDS = 3
_ANSWER_TOKENS = 96
"""The most of a written answer that is trained on."""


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
    until: float | None = None
    anchored: tuple[Objective[Any], Items[Any]] | None = None
    """What is trained in place of `model` on `training`, if general text is mixed in."""

    @property
    def trained(self) -> tuple[Objective[Any], Items[Any]]:
        return self.anchored or (self.model, self.training)


def stage_schedule(stage: MaskedLM | Pretraining, backbone: Backbone) -> Schedule:
    return Schedule(
        epochs=stage.epochs,
        learning_rate=stage.learning_rate,
        batch_size=stage.batch_size,
        max_length=min(stage.max_length, backbone.max_length),
    )


def train_stage(
    stage: PreparedStage[Item],
    trainer: Trainer,
    title: str,
    checkpoints: Sequence[Checkpoint],
    copied_epochs: int | None = None,
) -> dict[str, Any]:
    """Train in place, with a checkpoint for each round, and report the loss before and after.

    A control trains for as many epochs as its method did, whatever its own loss is.
    """
    # Drawn once, so that any masks are the same before and after.
    fixed = [stage.held_out[index] for index in range(len(stage.held_out))]

    def held_out_loss() -> float:
        shares = trainer.evaluate(stage.model, fixed, lambda part: stage.reported_loss(part, fixed))
        return torch.stack(shares).sum().item()

    before, epochs, used = held_out_loss(), 0, []
    for number, checkpoint in enumerate(checkpoints):
        schedule = replace(stage.schedule, epochs=stage.schedule.epochs * 2**number)
        seed = derive_seed(stage.seed, "round", number) if number else stage.seed
        name = f"{title}, round {number + 1}" if number else title
        with checkpoint.measuring(trainer.device.kind):
            trainer.train(*stage.trained, schedule, seed, name, checkpoint=checkpoint)
        used.append(checkpoint)
        after, epochs = held_out_loss(), epochs + schedule.epochs
        has_learnt = stage.until is None or after <= stage.until * before
        if is_enough := epochs >= copied_epochs if copied_epochs else has_learnt:
            break
    return {
        **stage.report,
        "epochs": epochs,
        "capped": not is_enough,
        "held_out_loss": {"before": before, "after": after},
        "peak_memory_bytes": max(checkpoint.peak_memory for checkpoint in used),
        "seconds": sum(checkpoint.seconds for checkpoint in used)
        + sum(stage.report.get(f"{part}_seconds", 0) for part in ("writing", "preparing")),
    } | trainer.sharing.record


class OwnObjective(Objective[Encoded]):
    def __init__(self, encoder: Encoder, stage: Pretraining) -> None:
        super().__init__()
        self.encoder, self._stage = encoder, stage

    @property
    def backbone(self) -> Backbone:
        return self.encoder.backbone

    def loss(self, micro_batch: Sequence[Encoded], batch: Sequence[Encoded]) -> Tensor:
        labels = torch.tensor([0 if e.label is None else e.label for e in micro_batch])
        labels = labels.to(self.backbone.device, non_blocking=True)
        losses = self.encoder.stage_loss(self._stage, _as_batch(micro_batch), labels)
        return losses.float().mean() * len(micro_batch) / len(batch)

    def tokens(self, item: Encoded) -> int:
        logits = self.logit_tokens(sum(map(len, item.targets)))
        return self.encoder.tokens(item.rows[0], item.knowledge[0]) + logits

    def show(self, items: Sequence[Encoded], trainer: Trainer) -> None:
        """Give the encoder all its rows, with those that share descriptions side by side."""
        if type(self.encoder).prepare_stage is Encoder.prepare_stage:
            return
        distinct = {(e.rows, *(d.ids for d in e.knowledge[0])): e for e in items}.values()
        ordered = sorted(distinct, key=lambda item: [d.ids for d in item.knowledge[0]])
        prepare = partial(self.encoder.prepare_stage, self._stage)
        trainer.evaluate(self, ordered, lambda part: prepare(_as_batch(part)))


def _as_batch(examples: Sequence[Encoded]) -> Batch:
    return Batch([e.rows[0] for e in examples], [e.knowledge[0] for e in examples])


def encode_stage_examples(
    examples: Sequence[Example], encoder: Encoder, max_length: int, prompting: Prompting
) -> list[Encoded]:
    """Those with answers come last. A decoder is asked those, and an encoder reads them as text."""
    reading = Preprocessor(encoder=encoder, shape=Shape.CLASSIFICATION, max_length=max_length)
    decoding = Decoding(max_tokens=min(_ANSWER_TOKENS, max_length // 2))
    asking = replace(reading, shape=Shape.GENERATION, prompting=prompting, decoding=decoding)
    plain, asked = [e for e in examples if not e.answers], [e for e in examples if e.answers]
    if not encoder.backbone.decoder:
        plain, asked = plain + [Example(as_text(e), facts=e.facts) for e in asked], []
    return [
        item
        for preprocessor, own in ((reading, plain), (asking, asked))
        if own
        for item in preprocessor.encode_answered(own, [[list(map(Fact, e.facts))] for e in own])
    ]


def as_text(example: Example) -> str:
    return " ".join(filter(None, [example.text, example.pair, *example.answers[:1]]))


def prepare_own_objective(
    encoder: Encoder, stage: Pretraining, seed: int, prompting: Prompting
) -> PreparedStage[Encoded]:
    schedule = stage_schedule(stage, encoder.backbone)
    held_out, training = (
        encode_stage_examples(examples, encoder, schedule.max_length, prompting)
        for examples in split_examples(stage, seed)
    )
    if not (held_out and training):
        raise HarnessError(f"The stage {stage.title!r} needs two examples or more.")
    model = OwnObjective(encoder, stage)
    counts = {
        "texts": len(training),
        "texts_available": len(stage.examples),
        "held_out_texts": len(held_out),
    }
    return PreparedStage(model, training, held_out, model.loss, schedule, seed, counts, stage.until)
