"""The language-model stage: masked LM for an encoder, and next-token prediction for a decoder."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from .._contracts.errors import HarnessError
from .._contracts.nn.backbone import Backbone
from .._contracts.nn.encoder import Batch, Encoder
from .._contracts.nn.packing import indices
from .._contracts.stages import MaskedLM
from .._model.pretrained import Pretrained
from .causal_lm import CausalTexts
from .corpus import split_texts
from .masking import Masked, MaskedTexts
from .spans import SpanTexts
from .stage import PreparedStage, stage_schedule
from .trainer import Objective


class MaskedModel(Objective[Masked]):
    def __init__(
        self, pretrained: Pretrained, *, next_sentence: bool, encoder: Encoder | None = None
    ) -> None:
        super().__init__()
        assert pretrained.vocabulary is not None, "planning rules such a model out"
        if encoder and encoder.features:
            raise HarnessError("A wrapped MaskedLM stage needs token states, and not `features`.")
        self._backbone, self.vocabulary = pretrained.backbone, pretrained.vocabulary
        self.encoder = encoder
        self.next_sentence: torch.nn.Module | None = None
        if next_sentence and pretrained.pooler and pretrained.next_sentence:
            parts = (pretrained.pooler, torch.nn.Tanh(), pretrained.next_sentence)
            self.next_sentence = torch.nn.Sequential(*parts)

    @property
    def backbone(self) -> Backbone:
        return self._backbone

    def losses(self, micro_batch: Sequence[Masked], batch: Sequence[Masked]) -> Tensor:
        """The micro-batch's shares of the masked-LM loss and of any next-sentence loss."""
        rows = [item.row for item in micro_batch]
        states = (
            self.encoder(Batch(rows, [()] * len(rows))) if self.encoder else self.backbone(rows)
        )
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
        tokens = self.encoder.tokens(item.row, ()) if self.encoder else len(item.row)
        return tokens + self.logit_tokens(len(item.targets))


def prepare_masked_lm(
    pretrained: Pretrained, stage: MaskedLM, seed: int, encoder: Encoder | None = None
) -> PreparedStage[Masked]:
    model = MaskedModel(pretrained, next_sentence=stage.next_sentence, encoder=encoder)
    pairs, tokenizer = bool(model.next_sentence), model.backbone.tokenizer
    schedule = stage_schedule(stage, model.backbone)
    # A text with a span cannot be split, and cutting it could take away the fact's subject.
    length = model.backbone.max_length if stage.spans else schedule.max_length
    length = encoder.text_length(length) if encoder else length
    if stage.spans and (pairs or len(stage.spans) != len(stage.texts)):
        raise HarnessError(
            "A MaskedLM stage with `spans` needs one per text, and no next_sentence."
        )
    spans = dict(zip(stage.texts, stage.spans, strict=False))

    def rows(texts: Sequence[str]) -> SpanTexts | CausalTexts | MaskedTexts:
        if spans:
            return SpanTexts(texts, spans, model.backbone, length)
        if model.backbone.decoder:
            return CausalTexts(texts, tokenizer, length)
        return MaskedTexts(texts, tokenizer, length, pairs=pairs, seed=seed)

    held_out, training = map(rows, split_texts(stage, seed))
    if not (len(held_out) and len(training)):
        raise HarnessError(
            "Masked LM needs two texts or more that repeat no scored passage. Use a larger "
            "knowledge source."
        )
    report = {
        "next_sentence": pairs,
        "texts": training.texts,
        "texts_available": len(stage.texts),
        "held_out_texts": held_out.texts,
    }
    return PreparedStage(
        model,
        training,
        held_out,
        lambda *given: model.losses(*given)[0],
        schedule,
        seed,
        report,
        stage.until,
    )
