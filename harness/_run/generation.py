"""Generates a model's answers, in batches that fit the device."""

from collections.abc import Sequence
from contextlib import nullcontext

from .._contracts.errors import HarnessError
from .._contracts.nn.backbone import Backbone
from .._contracts.nn.tokenizer import Tokens
from .._model.decoding import Answer, Cache, decode
from .._model.examples import Encoded
from .._model.heads import Likelihood
from .encoding import Preprocessor
from .task_model import TaskModel
from .trainer import Objective, Trainer

LIGHTER = 4
"""How many times more tokens fit than in training, since only keys and values are kept."""


def generate(
    model: TaskModel, examples: Sequence[Encoded], preprocessor: Preprocessor, trainer: Trainer
) -> list[Answer]:
    """The examples are questions alone, as `preprocessor.encode` gives them."""
    writer = _Writer(model, preprocessor)
    # Prompts of one length need no padding.
    order = sorted(range(len(examples)), key=lambda index: model.tokens(examples[index]))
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


class _Writer(Objective[Encoded]):
    def __init__(self, model: TaskModel, preprocessor: Preprocessor) -> None:
        super().__init__()
        assert preprocessor.decoding is not None
        self.model, self._decoding = model, preprocessor.decoding
        self._ends = preprocessor.prompting.end_tokens(model.backbone.tokenizer)

    @property
    def backbone(self) -> Backbone:
        return self.model.backbone

    def tokens(self, item: Encoded) -> int:
        return (self.model.tokens(item) + self._decoding.max_tokens) // LIGHTER + 1

    def answer(self, batch: Sequence[Encoded]) -> list[Answer]:
        model, cache = self.model, Cache()

        def next_tokens(numbers: Sequence[int], written: Sequence[Tokens]) -> list[int]:
            assert isinstance(model.head, Likelihood)
            rows = [batch[n].continued(ids) for n, ids in zip(numbers, written, strict=True)]
            with cache.step() if model.encoder.decodes_with_cache else nullcontext():
                best = model.head.logits(model.encode(rows)).max(-1)
            tokens: list[int] = best.indices.where(best.values.isfinite(), -1).tolist()
            if -1 in tokens:
                raise HarnessError("The model's scores are not finite. Try a lower --lr.")
            return tokens

        return decode(next_tokens, len(batch), self.backbone.tokenizer, self._decoding, self._ends)
