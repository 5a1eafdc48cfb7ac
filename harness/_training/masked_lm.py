"""The language-model stage: masked LM for an encoder, and next-token prediction for a decoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from .._contracts.errors import HarnessError
from .._contracts.injectors import MaskedLM
from .._contracts.nn.backbone import Backbone
from .._contracts.nn.packing import indices
from .._model.pretrained import Pretrained
from .causal_lm import CausalTexts
from .checkpoint import Checkpoint
from .corpus import STAGE_SEED, split_texts
from .masking import Masked, MaskedTexts
from .memory import peak_memory
from .schedule import Schedule
from .trainer import Objective, Trainer


class MaskedModel(Objective[Masked]):
    def __init__(self, pretrained: Pretrained, *, next_sentence: bool) -> None:
        super().__init__()
        assert pretrained.vocabulary is not None, "planning rules such a model out"
        self._backbone, self.vocabulary = pretrained.backbone, pretrained.vocabulary
        self.next_sentence: torch.nn.Module | None = None
        if next_sentence and pretrained.pooler and pretrained.next_sentence:
            parts = (pretrained.pooler, torch.nn.Tanh(), pretrained.next_sentence)
            self.next_sentence = torch.nn.Sequential(*parts)

    @property
    def backbone(self) -> Backbone:
        return self._backbone

    def losses(self, micro_batch: Sequence[Masked], batch: Sequence[Masked]) -> Tensor:
        """The micro-batch's shares of the masked-LM loss and of any next-sentence loss."""
        states = self.backbone([item.row for item in micro_batch])  # [reads, hidden]
        reads = np.array([read for item in micro_batch for read in item.row.reads])
        is_first = (reads == 0) & (
            not self.backbone.decoder
        )  # An encoder's [CLS] predicts no word.

        def summed(head: torch.nn.Module, where: Any, targets: Sequence[int]) -> Tensor:
            logits = head(states.index_select(0, indices(np.flatnonzero(where), states.device)))
            return cross_entropy(logits, indices(targets, states.device), reduction="sum")

        tokens = [token for item in micro_batch for token in item.targets]
        shares = [summed(self.vocabulary, ~is_first, tokens) / sum(len(i.targets) for i in batch)]
        if self.next_sentence:
            unrelated = [item.unrelated for item in micro_batch]
            shares.append(summed(self.next_sentence, is_first, unrelated) / len(batch))
        return torch.stack(shares)

    def loss(self, micro_batch: Sequence[Masked], batch: Sequence[Masked]) -> Tensor:
        return self.losses(micro_batch, batch).sum()

    def tokens(self, item: Masked) -> int:
        # A small model's logits outweigh its layers, so they count too.
        return len(item.row) + self.logit_tokens(len(item.targets))


@dataclass(frozen=True)
class PreparedStage:
    model: MaskedModel
    training: MaskedTexts | CausalTexts
    held_out: MaskedTexts | CausalTexts
    schedule: Schedule


def prepare_masked_lm(pretrained: Pretrained, stage: MaskedLM) -> PreparedStage:
    model = MaskedModel(pretrained, next_sentence=stage.next_sentence)
    pairs, max_length = bool(model.next_sentence), min(stage.max_length, model.backbone.max_length)
    tokenizer = model.backbone.tokenizer
    held_out, training = (
        CausalTexts(texts, tokenizer, max_length)
        if model.backbone.decoder
        else MaskedTexts(texts, tokenizer, max_length, pairs=pairs)
        for texts in split_texts(stage)
    )
    if not (len(held_out) and len(training)):
        raise HarnessError("Masked LM needs two texts or more. Use a larger knowledge source.")
    schedule = Schedule(
        epochs=stage.epochs,
        learning_rate=stage.learning_rate,
        batch_size=stage.batch_size,
        max_length=max_length,
    )
    return PreparedStage(model, training, held_out, schedule)


def train_masked_lm(
    pretrained: Pretrained,
    stage: MaskedLM,
    trainer: Trainer,
    title: str,
    checkpoint: Checkpoint | None = None,
) -> dict[str, Any]:
    """Train `pretrained` in place, and report the loss on texts that it did not train on."""
    prepared = prepare_masked_lm(pretrained, stage)
    model, held_out = prepared.model, prepared.held_out
    # Drawn once, so that the masks are the same before and after.
    fixed = [held_out[index] for index in range(len(held_out))]

    def held_out_loss() -> float:
        shares = trainer.evaluate(
            model, fixed, lambda micro_batch: model.losses(micro_batch, fixed)[0]
        )
        return torch.stack(shares).sum().item()

    before = held_out_loss()
    with peak_memory(trainer.device.kind) as peak:
        trainer.train(
            model, prepared.training, prepared.schedule, STAGE_SEED, title, checkpoint=checkpoint
        )
        memory = peak()
    return {
        "next_sentence": bool(model.next_sentence),
        "texts": prepared.training.texts,
        "texts_available": len(stage.texts),
        "held_out_texts": held_out.texts,
        "held_out_loss": {"before": before, "after": held_out_loss()},
        "peak_memory_bytes": memory,
    }
