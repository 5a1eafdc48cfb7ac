"""Generates a model's answers, in batches that fit the device."""

from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext

import torch

from .._contracts.nn.backbone import Backbone
from .._contracts.nn.tokenizer import Tokens
from .._contracts.tasks import Decoding
from .._model.caching import Cache
from .._model.decoding import Answer, decode
from .._model.examples import Encoded
from .._model.heads import Likelihood
from .._model.pretrained import Pretrained
from .encoding import Preprocessor
from .task_model import TaskModel, not_finite
from .trainer import Item, Objective, Trainer

_LIGHTER, _LIGHTER_IN_PARTS = 4, 10
"""How many times more tokens fit than in training, since only keys and values are kept. The second
is for a model that reads its prompts a few at a time."""


def generate(
    model: TaskModel, examples: Sequence[Encoded], preprocessor: Preprocessor, trainer: Trainer
) -> list[Answer]:
    """The examples are questions alone, as `preprocessor.encode` gives them."""
    assert preprocessor.decoding is not None
    ends = preprocessor.prompting.end_tokens(model.backbone.tokenizer)
    writer = _Writer(model, preprocessor.decoding, ends)
    shares = model.encoder.inlines_descriptions and model.backbone._shares_prefixes

    def likeness(index: int) -> tuple[list[Tokens], int]:
        """Prompts that begin with one passage read it once, and those of one length pad least."""
        item = examples[index]
        return [d.ids for d in item.knowledge[0] if shares], model.tokens(item)

    order = sorted(range(len(examples)), key=likeness)
    ordered = [examples[index] for index in order]
    batches = len(list(trainer.micro_batches(writer, ordered)))
    with trainer.progress.track("Answering", batches) as advance, model.watching(trainer):

        def answer(batch: Sequence[Encoded]) -> list[Answer]:
            answers = writer.answer(batch)
            advance()
            return answers

        parts = trainer.evaluate(writer, ordered, answer)
    by_index = dict(zip(order, (each for part in parts for each in part), strict=True))
    return [by_index[index] for index in range(len(examples))]


class Generating(Objective[Item]):
    """Sizes the batches of a model that generates. `tokens` gives the length of a prompt."""

    def __init__(
        self, model: TaskModel | Pretrained, decoding: Decoding, ends: Collection[int]
    ) -> None:
        super().__init__()
        self.model, self._decoding, self._ends = model, decoding, ends

    @property
    def backbone(self) -> Backbone:
        return self.model.backbone

    def counter(self) -> Callable[[Item], int]:
        model, rows, longest = self.model, 0, 0
        is_whole = isinstance(model, TaskModel) and not model.encoder.shares_prefixes
        lighter = _LIGHTER_IN_PARTS if self.backbone._is_plain and not is_whole else _LIGHTER

        def count(item: Item) -> int:
            nonlocal rows, longest  # The cache pads every row to the longest.
            before, own = rows * longest, self.tokens(item) + self._decoding.max_tokens
            rows, longest = rows + 1, max(longest, own // lighter + 1)
            return rows * longest - before

        return count


class _Writer(Generating[Encoded]):
    model: TaskModel

    def tokens(self, item: Encoded) -> int:
        return self.model.tokens(item)

    def answer(self, batch: Sequence[Encoded]) -> list[Answer]:
        model, cache = self.model, Cache()

        def next_tokens(numbers: Sequence[int], written: Sequence[Tokens]) -> list[int]:
            assert isinstance(model.head, Likelihood)
            rows = [batch[n].continued(ids) for n, ids in zip(numbers, written, strict=True)]
            with cache.step() if model.encoder.decodes_with_cache else nullcontext():
                best = model.head.logits(model.encode(rows)).max(-1)
            tokens: list[int] = best.indices.where(best.values.isfinite(), -1).tolist()
            if -1 in tokens:
                kind = self.backbone.device.type
                is_half = torch.is_autocast_enabled(kind)
                raise not_finite(is_half and torch.get_autocast_dtype(kind) == torch.float16)
            return tokens

        return decode(next_tokens, len(batch), self.backbone.tokenizer, self._decoding, self._ends)
