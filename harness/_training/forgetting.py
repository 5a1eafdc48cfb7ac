"""What a stage costs the model as a language model: its loss on general text that no stage sees."""

from collections.abc import Iterator
from functools import cache
from importlib.resources import files

import torch

from .._contracts.nn.encoder import Encoder
from .._contracts.nn.rows import Row
from .._contracts.nn.tokenizer import Tokenizer
from .._model.pretrained import Pretrained
from .causal_lm import CausalTexts
from .masked_lm import MaskedModel
from .masking import Masked
from .trainer import Trainer

_LENGTH = 128
_PASSES = 7
"""Each pass masks every seventh token, which is about the usual 15%, so all are scored once."""


@cache
def general_texts() -> list[str]:
    return files(__package__).joinpath("general.txt").read_text("utf-8").splitlines()


def general_loss(pretrained: Pretrained, encoder: Encoder | None, trainer: Trainer) -> float | None:
    """In nats per token. None for a model that predicts no words."""
    if pretrained.vocabulary is None or (encoder and encoder.features):
        return None
    model = MaskedModel(pretrained, next_sentence=False, encoder=encoder)
    tokenizer, length = model.backbone.tokenizer, min(_LENGTH, model.backbone.max_length)
    length = encoder.text_length(length) if encoder else length
    if model.backbone.decoder:
        texts = CausalTexts(general_texts(), tokenizer, length)
        items = [texts[index] for index in range(len(texts))]
    else:
        items = list(_masked(tokenizer, length))
    shares = trainer.evaluate(model, items, lambda part: model.loss(part, items))
    return torch.stack(shares).sum().item()


def _masked(tokenizer: Tokenizer, length: int) -> Iterator[Masked]:
    for tokens in tokenizer.encode(general_texts()):
        row = tokenizer.row(tokens[: length - tokenizer.overhead(1)])
        for first in range(1, min(1 + _PASSES, len(row) - 1)):
            chosen = range(first, len(row) - 1, _PASSES)
            ids = tuple(tokenizer.mask_id if i in chosen else t for i, t in enumerate(row.ids))
            targets = tuple(row.ids[place] for place in chosen)
            yield Masked(Row(ids, row.first_segment, (0, *chosen)), targets, unrelated=False)
