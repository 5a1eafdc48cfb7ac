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
    shuffle: int = 0
    """The seed by which a prompt's lettered candidates are shuffled, or 0."""
    _descriptions: dict[tuple[Fact, int | None], Description] = field(default_factory=dict)
    """One object for a fact at one length, however many examples have it."""

    def encode(self, examples: Sequence[Example], title: str) -> list[Encoded]:
        return self.encode_with(examples, self.lookup.found(examples, title))

    def encode_with(self, examples: Sequence[Example], found: Sequence[Given]) -> list[Encoded]:
        """Each example with the given facts, after any that the injector itself describes."""
        given = [
            [[*described, *facts] for facts in lists]
            for described, lists in zip(map(self.lookup.described, examples), found, strict=True)
        ]
        unique = list(dict.fromkeys(f for lists in given for facts in lists for f in facts))
        self.encoder.backbone.tokenizer.encode([fact.text for fact in unique])
        self.encoder.preload([self._describe(fact, None) for fact in unique])
        encoded = list(map(self._attach, self._lay_out(examples), given))
        if self.encoder.inlines_descriptions and self.encoder.backbone.decoder and unique:
            return self._as_joined_text(examples, encoded, given)
        return encoded

    @property
    def _length(self) -> int:
        return self.encoder.text_length(self.max_length)

    def _lay_out(
        self, examples: Sequence[Example], fitted: Sequence[Encoded] = ()
    ) -> list[Encoded]:
        tokenizer = self.encoder.backbone.tokenizer
        if not self.encoder.backbone.decoder:
            return encode_examples(examples, self.shape, tokenizer, self._length)
        lines = [
            [[fact.text[: fact.characters] for fact in row if fact.ids] for row in e.row_knowledge]
            for e in fitted
        ]
        return encode_prompts(
            examples, self.prompt, tokenizer, self._length, shuffle=self.shuffle, lines=lines
        )

    def _as_joined_text(
        self, examples: Sequence[Example], fitted: Sequence[Encoded], given: Sequence[Given]
    ) -> list[Encoded]:
        """Joined, the lines and the prompt can have other tokens than apart, and more."""
        append, finished = self.encoder.backbone.tokenizer.append, []
        laid_out = self._lay_out(examples, fitted)
        for example, item, rows, lists in zip(examples, fitted, laid_out, given, strict=True):
            reserve = 0
            while True:
                item = replace(item, rows=rows.rows, targets=rows.targets)
                each = zip(item.rows, item.row_knowledge, strict=True)
                longest = max(len(append(row, (), *(d.ids for d in own))) for row, own in each)
                if longest <= self._length:
                    break
                reserve += longest - self._length
                item = self._attach(item, lists, reserve)
                [rows] = self._lay_out([example], [item])
            finished.append(item)
        return finished

    def _attach(self, example: Encoded, given: Given, reserve: int = 0) -> Encoded:
        # The longest row decides, so that a short candidate sees no more than a long one.
        row = max(example.rows, key=len)
        if self.encoder.inlines_descriptions:
            fitted = [self._fit(facts, self._length - len(row) - reserve) for facts in given]
        elif (room := self.encoder.description_room(row)) is None:
            fitted = [[self._describe(fact, None) for fact in facts] for facts in given]
        else:
            fitted = [[self._within(fact, room) for fact in facts] for facts in given]
        entries = [
            [
                (f.entry, d.characters)
                for f, d in zip(facts, own, strict=False)
                if f.entry is not None
            ]
            for facts, own in zip(given, fitted, strict=True)
        ]
        return replace(
            example,
            knowledge=fitted,
            knowledge_truncated=sum(map(len, fitted)) < sum(map(len, given))
            or any(d.characters is not None for own in fitted for d in own),
            entries=[[entry for entry, _ in own] for own in entries],
            cut_entries=[
                (query, place, characters)
                for query, own in enumerate(entries)
                for place, (_, characters) in enumerate(own)
                if characters is not None
            ],
        )

    def _fit(self, facts: Sequence[Fact], room: int) -> list[Description]:
        """The first `room` tokens of them all. The best come first, so the worst are cut."""
        fitted, gap = [], len(self.encoder.backbone.tokenizer.separator)
        for fact in facts:
            if (room := room - gap) <= 0:
                break
            fitted.append(self._within(fact, room))
            room -= len(fitted[-1].ids)
        return fitted

    def _within(self, fact: Fact, room: int) -> Description:
        whole, most = self._describe(fact, None), max(1, min(room, fact.max_tokens or room))
        return whole if len(whole.ids) <= most else self._describe(fact, most)

    def _describe(self, fact: Fact, tokens: int | None) -> Description:
        if (fact, tokens) not in self._descriptions:
            tokenizer = self.encoder.backbone.tokenizer
            [ids], characters = tokenizer.encode([fact.text]), None
            if tokens is not None:
                ids, part = tokenizer.shorten(fact.text, tokens)
                characters = len(part)
            self._descriptions[fact, tokens] = Description(
                fact.text, ids, fact.phrase, fact.key, fact.score, fact.span, characters
            )
        return self._descriptions[fact, tokens]
