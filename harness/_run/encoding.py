"""Turns examples into a model's input: their rows, and the descriptions that go with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from .._contracts.nn.encoder import Description, Encoder
from .._contracts.prompts import Prompt
from .._contracts.tasks import Example, Shape
from .._model.examples import Encoded, encode_examples
from .._model.prompting import encode_prompts
from .lookup import Fact, Given, Lookup


@dataclass(frozen=True, kw_only=True)
class Preprocessor:
    """Tokenises examples for one run, and attaches each one's knowledge."""

    encoder: Encoder
    lookup: Lookup
    shape: Shape
    max_length: int
    prompt: Prompt | None = None
    _descriptions: dict[Fact, Description] = field(default_factory=dict)
    """One object for a fact, however many examples have it."""

    def encode(self, examples: Sequence[Example], title: str) -> list[Encoded]:
        return self.encode_with(examples, self.lookup.found(examples, title))

    def encode_with(self, examples: Sequence[Example], found: Sequence[Given]) -> list[Encoded]:
        """Each example with the given facts, after any that the injector itself describes."""
        tokenizer, inlined = self.encoder.backbone.tokenizer, self.encoder.inlines_descriptions
        length = self.encoder.text_length(self.max_length)
        if self.encoder.backbone.decoder:
            encoded = encode_prompts(examples, self.prompt, tokenizer, length)
        else:
            encoded = encode_examples(examples, self.shape, tokenizer, length)
        given = [
            [[*described, *facts] for facts in lists]
            for described, lists in zip(map(self.lookup.described, examples), found, strict=True)
        ]
        unique = list(dict.fromkeys(f for lists in given for facts in lists for f in facts))
        for fact, ids in zip(unique, tokenizer.encode([f.text for f in unique]), strict=True):
            self._descriptions[fact] = Description(
                fact.text, ids[: fact.max_tokens], fact.phrase, fact.key, fact.score, fact.span
            )
        self.encoder.preload([self._descriptions[fact] for fact in unique])
        return [
            # The longest row decides, so that a short candidate sees no more than a long one.
            self._attach(example, lists, length - max(map(len, example.rows)) if inlined else None)
            for example, lists in zip(encoded, given, strict=True)
        ]

    def _attach(self, example: Encoded, given: Given, room: int | None) -> Encoded:
        full = [[self._descriptions[fact] for fact in facts] for facts in given]
        gap = len(self.encoder.backbone.tokenizer.separator)
        fitted = full if room is None else [_fit(descriptions, room, gap) for descriptions in full]
        entries = [
            [
                fact.entry
                for fact, description in zip(facts, descriptions, strict=False)
                if fact.entry is not None and description is self._descriptions[fact]
            ]
            for facts, descriptions in zip(given, fitted, strict=True)
        ]
        return replace(
            example, knowledge=fitted, knowledge_truncated=fitted != full, entries=entries
        )


def _fit(descriptions: Sequence[Description], room: int, gap: int) -> list[Description]:
    """The first `room` tokens, with `gap` after each. The best come first, so the worst are cut."""
    fitted = []
    for description in descriptions:
        if (room := room - gap) <= 0:
            break
        too_long = len(description.ids) > room
        fitted.append(replace(description, ids=description.ids[:room]) if too_long else description)
        room -= len(description.ids)
    return fitted
