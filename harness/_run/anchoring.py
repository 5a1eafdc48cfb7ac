"""Mixes general text into a stage, so that the model forgets less: as replay, or in a KL term.

    loss = the stage's loss + kl · KL(model before the stage ‖ model now), per token of general text

Replay is EntiGraph's: with some probability, general text replaces a text that is drawn.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import kl_div

from .._contracts.hashing import derive_seed
from .._contracts.nn.backbone import Backbone
from .._contracts.nn.encoder import Encoder
from .._contracts.stages import MaskedLM, Pretraining
from .._model.pretrained import Pretrained
from .language_model import CausalTexts, Masked, MaskedModel, MaskedTexts
from .stage_training import PreparedStage
from .trainer import Items, Objective, Trainer

_LENGTH = 64
_LEAST, _MOST = 128, 2048
"""The general texts are half as many as the stage's own, within these bounds."""


class Drawn(NamedTuple):
    item: Any
    """The stage's own, or else a `Masked` general text."""
    is_replayed: bool
    anchor: int | None
    """The general text that goes with it for the KL term. Every second item has one."""


class _Mixture:
    def __init__(
        self, own: Items[Any], general: Sequence[Masked], stage: MaskedLM | Pretraining, seed: int
    ) -> None:
        self._own, self._general, self._stage = own, general, stage
        self._random, self._drawn = np.random.default_rng(derive_seed(seed, "general")), 0

    def __len__(self) -> int:
        return len(self._own)

    def __getitem__(self, index: int) -> Drawn:
        replayed, anchor = self._random.integers(len(self._general), size=2).tolist()
        is_replayed, self._drawn = self._random.random() < self._stage.replay, self._drawn + 1
        item = self._general[replayed] if is_replayed else self._own[index]
        return Drawn(item, is_replayed, anchor if self._stage.kl and self._drawn % 2 else None)


class Original:
    """The model before the stage, as its final states on the general texts and its head."""

    def __init__(self, pretrained: Pretrained, texts: Sequence[Masked], trainer: Trainer) -> None:
        model = MaskedModel(pretrained, next_sentence=False)
        states = torch.cat(trainer.evaluate(model, texts, lambda part: model.states(part)[0].cpu()))
        self._states, self._head = states.split([len(t.targets) for t in texts]), model.vocabulary
        if any(weight.requires_grad for weight in self._head.parameters()):
            # The head refers to the model's body, which must not be copied with it.
            body = {id(module): module for module in model.backbone.modules()}
            for module in self._head.modules():
                body.pop(id(module), None)
            self._head = copy.deepcopy(self._head, body).requires_grad_(False)

    @torch.no_grad()
    def log_probabilities(self, texts: Sequence[int], device: torch.device) -> Tensor:
        states = torch.cat([self._states[text] for text in texts]).to(device, non_blocking=True)
        logits: Tensor = self._head(states)
        return logits.float().log_softmax(-1)


class Anchored(Objective[Drawn]):
    def __init__(
        self,
        own: Objective[Any],
        language: MaskedModel,
        general: Sequence[Masked],
        original: Original | None,
        weight: float,
    ) -> None:
        super().__init__()
        self.own, self.language = own, language
        self._general, self._original, self._weight = general, original, weight

    @property
    def backbone(self) -> Backbone:
        return self.own.backbone

    def tokens(self, item: Drawn) -> int:
        anchor = 0 if item.anchor is None else self.language.tokens(self._general[item.anchor])
        return (self.language if item.is_replayed else self.own).tokens(item.item) + anchor

    def loss(self, micro_batch: Sequence[Drawn], batch: Sequence[Drawn]) -> Tensor:
        loss = term = torch.zeros((), device=self.backbone.device)
        for model, is_replayed in ((self.own, False), (self.language, True)):
            part, whole = (
                [d.item for d in drawn if d.is_replayed == is_replayed]
                for drawn in (micro_batch, batch)
            )
            if part:
                loss = loss + model.loss(part, whole) * len(whole) / len(batch)
        if self._original and (anchors := _anchors(micro_batch)):
            states, _ = self.language.states([self._general[anchor] for anchor in anchors])
            with self.backbone._autocast():
                now = self.language.vocabulary(states).float().log_softmax(-1)
                before = self._original.log_probabilities(anchors, states.device)
            tokens = sum(len(self._general[anchor].targets) for anchor in _anchors(batch))
            term = self._weight * kl_div(now, before, reduction="sum", log_target=True) / tokens
        return torch.stack([loss, term])


def _anchors(drawn: Sequence[Drawn]) -> list[int]:
    return [each.anchor for each in drawn if each.anchor is not None]


def with_general_text(
    prepared: PreparedStage[Any],
    stage: MaskedLM | Pretraining,
    pretrained: Pretrained,
    encoder: Encoder | None,
    texts: Iterator[str],
    trainer: Trainer,
) -> PreparedStage[Any]:
    backbone, count = pretrained.backbone, min(_MOST, max(_LEAST, len(prepared.training) // 2))
    length = min(_LENGTH, (encoder.text_length if encoder else int)(backbone.max_length))
    tokenizer, general = backbone.tokenizer, list[Masked]()
    for text in islice(texts, count):
        seed = derive_seed(prepared.seed, text)
        chunks = (
            CausalTexts([text], tokenizer, length)
            if backbone.decoder
            else MaskedTexts([text], tokenizer, length, pairs=False, seed=seed)
        )
        general += [chunks[0]] if len(chunks) else []
    original = Original(pretrained, general, trainer) if stage.kl else None
    language = MaskedModel(pretrained, next_sentence=False, encoder=encoder)
    model = Anchored(prepared.model, language, general, original, stage.kl)
    return replace(
        prepared,
        anchored=(model, _Mixture(prepared.training, general, stage, prepared.seed)),
        report={**prepared.report, "general_texts": len(general)},
    )
