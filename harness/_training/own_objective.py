"""A stage whose loss the injector's encoder gives."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._contracts.errors import HarnessError
from .._contracts.nn.backbone import Backbone
from .._contracts.nn.encoder import Batch, Encoder
from .._contracts.stages import Pretraining
from .._contracts.tasks import Shape
from .._model.examples import Encoded, encode_examples
from .._model.prompting import encode_prompts
from .corpus import split_examples
from .stage import PreparedStage, stage_schedule
from .trainer import Objective


class OwnObjective(Objective[Encoded]):
    def __init__(self, encoder: Encoder, stage: Pretraining) -> None:
        super().__init__()
        self.encoder, self._stage = encoder, stage

    @property
    def backbone(self) -> Backbone:
        return self.encoder.backbone

    def loss(self, micro_batch: Sequence[Encoded], batch: Sequence[Encoded]) -> Tensor:
        rows = [example.rows[0] for example in micro_batch]
        labels = torch.tensor([0 if e.label is None else e.label for e in micro_batch])
        given = Batch(rows, [()] * len(rows))
        losses = self.encoder.stage_loss(self._stage, given, labels.to(self.backbone.device))
        return losses.float().mean() * len(micro_batch) / len(batch)

    def tokens(self, item: Encoded) -> int:
        return self.encoder.tokens(item.rows[0], ())


def prepare_own_objective(
    encoder: Encoder, stage: Pretraining, seed: int
) -> PreparedStage[Encoded]:
    backbone = encoder.backbone
    schedule = stage_schedule(stage, backbone)
    length = encoder.text_length(schedule.max_length)
    held_out, training = (
        encode_prompts(examples, None, backbone.tokenizer, length)
        if backbone.decoder
        else encode_examples(examples, Shape.CLASSIFICATION, backbone.tokenizer, length)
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
    return PreparedStage(model, training, held_out, model.loss, schedule, seed, counts)
