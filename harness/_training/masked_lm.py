"""The masked-LM stage."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .._contracts.injectors import MaskedLM
from .._errors import HarnessError
from .._hashing import derive_seed
from .._model.backbone import Backbone
from .._model.packing import indices
from .._model.pretrained import Pretrained
from .._model.rows import Row
from .schedule import Schedule
from .trainer import Objective, Trainer

# One stage serves every seed of a comparison, so it has a seed of its own.
_SEED = 0
_HELD_OUT_SHARE, _HELD_OUT_MOST = 0.05, 1000
_CHOSEN, _MASKED, _SWAPPED = 0.15, 0.8, 0.1


class MaskedModel(Objective[Row]):
    """An item's `reads` are the positions that may be masked."""

    def __init__(self, pretrained: Pretrained) -> None:
        super().__init__()
        self.pretrained = pretrained
        self.reseed("training")

    def reseed(self, purpose: str) -> None:
        self._random = np.random.default_rng(derive_seed(_SEED, "masks", purpose))

    @property
    def backbone(self) -> Backbone:
        return self.pretrained.backbone

    def corrupt(self, row: Row) -> Row:
        """Choose 15% of the tokens as `reads`: mask 80% of those, swap 10% and keep 10%."""
        tokenizer, ids = self.backbone.tokenizer, list(row.ids)
        chosen = self._random.permutation(row.reads)[: _chosen(row)].tolist()
        for position, draw in zip(chosen, self._random.random(len(chosen)), strict=True):
            if draw < _MASKED:
                ids[position] = tokenizer.mask_id
            elif draw < _MASKED + _SWAPPED:
                ids[position] = int(self._random.integers(tokenizer.size))
        return Row(tuple(ids), row.first_segment, tuple(chosen))

    def loss(self, piece: Sequence[Row], batch: Sequence[Row]) -> Tensor:
        assert self.pretrained.vocabulary is not None, "planning rules such a model out"
        corrupted = [self.corrupt(row) for row in piece]
        pairs = zip(piece, corrupted, strict=True)
        targets = [row.ids[position] for row, masked in pairs for position in masked.reads]
        logits = self.pretrained.vocabulary(self.backbone(corrupted))  # [chosen, vocabulary]
        total = functional.cross_entropy(logits, indices(targets, logits.device), reduction="sum")
        return total / sum(map(_chosen, batch))

    def tokens(self, item: Row) -> int:
        return len(item)


def _chosen(row: Row) -> int:
    return max(1, round(_CHOSEN * len(row.reads)))


def train_masked_lm(
    pretrained: Pretrained, stage: MaskedLM, trainer: Trainer, title: str
) -> dict[str, Any]:
    """Train `pretrained` in place, and report the loss on texts that it did not train on."""
    held_out, training = _divide(stage)
    max_length = min(stage.max_length, pretrained.backbone.max_length)
    held_out_rows = _rows(held_out, pretrained.backbone, max_length)
    training_rows = _rows(training, pretrained.backbone, max_length)
    if not (held_out_rows and training_rows):
        raise HarnessError("Masked LM needs two texts or more. Use a larger knowledge source.")
    model = MaskedModel(pretrained)

    def held_out_loss() -> float:
        model.reseed("held out")  # The same masks before and after.
        shares = trainer.evaluate(
            model, held_out_rows, lambda rows: model.loss(rows, held_out_rows)
        )
        model.reseed("training")
        return torch.stack(shares).sum().item()

    before = held_out_loss()
    schedule = Schedule(
        epochs=stage.epochs,
        learning_rate=stage.learning_rate,
        batch_size=stage.batch_size,
        max_length=max_length,
    )
    trainer.train(model, training_rows, schedule, _SEED, title)
    return {
        "objective": "masked LM",
        "texts": len(training),
        "texts_available": len(stage.texts),
        "capped": len(training) == stage.max_texts,
        "epochs": stage.epochs,
        "held_out_texts": len(held_out),
        "held_out_loss": {"before": before, "after": held_out_loss()},
    }


def _divide(stage: MaskedLM) -> tuple[list[str], list[str]]:
    """The held-out texts, then the training ones. No text is in both."""
    texts = list(dict.fromkeys(stage.texts))
    order = np.random.default_rng(derive_seed(_SEED, "texts")).permutation(len(texts))
    held = min(_HELD_OUT_MOST, max(1, int(_HELD_OUT_SHARE * len(texts))))
    return [texts[i] for i in order[:held]], [texts[i] for i in order[held:][: stage.max_texts]]


def _rows(texts: Sequence[str], backbone: Backbone, max_length: int) -> list[Row]:
    tokenizer = backbone.tokenizer
    room = max_length - tokenizer.overhead(1)
    rows = [tokenizer.row(ids[:room]) for ids in tokenizer.encode(texts) if ids]
    return [replace(row, reads=tuple(range(1, len(row) - 1))) for row in rows]
