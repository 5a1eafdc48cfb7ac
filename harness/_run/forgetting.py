"""A model's loss on general text, whose rise over a stage is what the model forgot."""

from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import fmean

import torch

from .._contracts.nn.encoder import Encoder
from .._contracts.nn.rows import Row
from .._contracts.nn.tokenizer import Tokenizer, Tokens
from .._model.pretrained import Pretrained
from .language_model import Masked, MaskedModel
from .trainer import Trainer

_LENGTH = 128
_PASSES = 7
"""Each pass masks every seventh token, which is about the usual 15%, so all are scored once."""


def general_losses(
    pretrained: Pretrained, encoder: Encoder | None, texts: Sequence[str], trainer: Trainer
) -> list[float]:
    """For the start of each text, in nats per token. Empty for a model that predicts no words."""
    if not texts or pretrained.vocabulary is None or (encoder and encoder.features):
        return []
    model = MaskedModel(pretrained, next_sentence=False, encoder=encoder)
    tokenizer, length = model.backbone.tokenizer, min(_LENGTH, model.backbone.max_length)
    room = (encoder.text_length(length) if encoder else length) - tokenizer.overhead(1)
    lay_out = _causal if model.backbone.decoder else _masked
    by_text = [list(lay_out(tokenizer, ids[:room])) for ids in tokenizer.encode(texts)]
    items = [item for own in by_text for item in own]
    losses = iter(
        torch.cat(trainer.evaluate(model, items, lambda part: model.each_loss(part)[0])).tolist()
    )
    counts = (sum(len(item.targets) for item in own) for own in by_text)
    return [fmean(islice(losses, count)) for count in counts if count]


def _causal(tokenizer: Tokenizer, tokens: Tokens) -> Iterator[Masked]:
    if len(ids := tokenizer.row(tokens).ids) > 1:
        yield Masked(Row(ids[:-1], len(ids) - 1).reading_all(), ids[1:], unrelated=False)


def _masked(tokenizer: Tokenizer, tokens: Tokens) -> Iterator[Masked]:
    row = tokenizer.row(tokens)
    for first in range(1, min(1 + _PASSES, len(row) - 1)):
        chosen = range(first, len(row) - 1, _PASSES)
        ids = tuple(tokenizer.mask_id if i in chosen else t for i, t in enumerate(row.ids))
        targets = tuple(row.ids[place] for place in chosen)
        yield Masked(Row(ids, row.first_segment, (0, *chosen)), targets, unrelated=False)
