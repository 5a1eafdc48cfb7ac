"""Turns examples into a model's input: it chooses each one's knowledge, and tokenises both."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import regex

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed
from .._contracts.injectors import RetrievingInjector
from .._contracts.knowledge import Entry, Hit
from .._contracts.nn.encoder import Description, Encoder
from .._contracts.nn.tokenizer import DecoderTokenizer
from .._contracts.tasks import (
    Decoding,
    Example,
    Shape,
    unlabelled,
    without_candidates,
)
from .._data.splits import plain
from .._model.examples import Encoded, encode_examples
from .._model.prompting import Prompting, encode_prompts
from .._plan.methods import Method
from .retrieval import Retrieval, queries_of

_WORD = regex.compile(r"\w+")


class Fact(NamedTuple):
    """A description before it is tokenised."""

    text: str
    max_tokens: int | None = None
    phrase: str | None = None
    entry: int | None = None
    """Its place in the knowledge source, or after that among its example's gold facts."""
    key: str = ""
    score: float | None = None
    span: tuple[int, int] | None = None


Given = Sequence[Sequence[Fact]]
"""An example's facts: one list that all its candidates share, or a list for each."""


@dataclass(frozen=True)
class Lookup:
    """One run's way to its knowledge: the injector's own descriptions, retrieval, or gold facts."""

    method: Method
    retrieval: Retrieval | None
    seed: int

    def described(self, example: Example) -> list[Fact]:
        describe = self.method.injector.plugin.describe
        return list(map(Fact, describe(unlabelled(example))))

    def knowledge(self, examples: Sequence[Example], title: str) -> list[Given]:
        return self.with_described(examples, self.found(examples, title))

    def with_described(self, examples: Sequence[Example], found: Sequence[Given]) -> list[Given]:
        """What was found for each example, after any facts that the injector itself describes."""
        return [
            [[*described, *facts] for facts in lists]
            for described, lists in zip(map(self.described, examples), found, strict=True)
        ]

    def found(self, examples: Sequence[Example], title: str) -> list[Given]:
        """What each example retrieves, or what the row's control gives it in place of that."""
        injector = self.method.retrieving
        if injector and self.method.control == "gold":
            return [[_gold(example, injector)] for example in examples]
        if not (injector and self.retrieval):
            return [[[]] for _ in examples]
        if self.method.control == "noisy":
            return [[self._among_wrong(e, injector, self.retrieval.entries)] for e in examples]

        asked = [queries_of(e, per_candidate=self.method.per_candidate) for e in examples]
        queries = [query for example in asked for query in example]
        hits = self.retrieval.hits(queries, title, injector.max_knowledge)
        entries, lists = self.retrieval.entries, []
        for index, query in enumerate(queries):
            best = hits.best(index, query, self.seed, injector.max_knowledge)
            if self.method.control == "random":
                best = self._at_random(best, query, len(entries))
            lists.append(
                [
                    Fact(
                        entries[hit.entry].text,
                        injector.description_length,
                        query[slice(*hit.span)] if hit.span else None,
                        hit.entry,
                        entries[hit.entry].key,
                        hit.score,
                        hit.span,
                    )
                    for hit in best
                ]
            )
        in_order = iter(lists)
        return [[next(in_order) for _ in example] for example in asked]

    def _among_wrong(
        self, example: Example, injector: RetrievingInjector, entries: Sequence[Entry]
    ) -> list[Fact]:
        """Its gold facts and random entries, in a random order. Gold ones number after all."""
        random = np.random.default_rng(derive_seed(self.seed, "noise", example.query))
        cap, length = injector.max_knowledge, injector.description_length
        gold = example.facts[:cap]
        facts = [Fact(text, length, entry=len(entries) + n) for n, text in enumerate(gold)]
        drawn = random.choice(len(entries), min(len(entries), cap + len(gold)), replace=False)
        wrong = [n for n in drawn.tolist() if plain(entries[n].text) not in map(plain, gold)]
        facts += [Fact(entries[n].text, length, entry=n) for n in wrong[: cap - len(gold)]]
        return [facts[place] for place in random.permutation(len(facts))]

    def _at_random(self, hits: list[Hit], query: str, entries: int) -> list[Hit]:
        """As many random entries, matched to the same words, and the same in every epoch."""
        random = np.random.default_rng(derive_seed(self.seed, "control", query))
        drawn = random.choice(entries, len(hits), replace=False).tolist()
        return [hit._replace(entry=entry) for hit, entry in zip(hits, drawn, strict=True)]


def _gold(example: Example, injector: RetrievingInjector) -> list[Fact]:
    facts, query = [], example.query
    for place, text in enumerate(example.facts[: injector.max_knowledge]):
        span = _shared_words(query, text) if injector.needs_spans else None
        phrase = query[slice(*span)] if span else None
        facts.append(Fact(text, injector.description_length, phrase, place, span=span))
    return facts


def _shared_words(query: str, fact: str) -> tuple[int, int] | None:
    """The longest run of the query's words that the fact has too, whatever their case."""
    words, spans = list(_WORD.finditer(query)), []
    stated = f" {' '.join(_WORD.findall(fact))} ".casefold()
    for place, first in enumerate(words):
        run = " "
        for last in words[place:]:
            run, span = f"{run}{last[0].casefold()} ", (first.start(), last.end())
            if run not in stated or "\n" in query[slice(*span)]:  # A line is a text or a candidate.
                break
            spans.append(span)
    return max(spans, key=lambda span: span[1] - span[0], default=None)


@dataclass(frozen=True, kw_only=True)
class Preprocessor:
    """Tokenises examples for one run, and attaches each one's knowledge."""

    encoder: Encoder
    shape: Shape
    max_length: int
    prompting: Prompting = field(default_factory=Prompting)
    decoding: Decoding | None = None
    """If answers are generated. Each row then leaves room for one."""
    _descriptions: dict[tuple[Fact, int | None], Description] = field(default_factory=dict)
    """One object for a fact at one length, however many examples have it."""

    def encode(self, examples: Sequence[Example], given: Sequence[Given]) -> list[Encoded]:
        unique = list(dict.fromkeys(f for lists in given for facts in lists for f in facts))
        self.encoder.backbone.tokenizer.encode([fact.text for fact in unique])
        self.encoder.preload([self._describe(fact, None) for fact in unique])
        encoded = list(map(self._attach, self._lay_out(examples), given))
        if self.encoder.inlines_descriptions and self.encoder.backbone.decoder and unique:
            return self._as_joined_text(examples, encoded, given)
        return encoded

    def encode_answered(self, examples: Sequence[Example], given: Sequence[Given]) -> list[Encoded]:
        """For training. In generation, each row then goes on with the right answer."""
        encoded, tokenizer = self.encode(examples, given), self.encoder.backbone.tokenizer
        if not self.decoding:
            return encoded
        assert isinstance(tokenizer, DecoderTokenizer)
        answers = [self.prompting.answer_tokens(example, tokenizer) for example in examples]
        most = self.decoding.max_tokens
        return [
            replace(item.answered(ids[:most]), truncated=item.truncated or len(ids) > most + 1)
            for item, ids in zip(encoded, answers, strict=True)
        ]

    def generating(self, decoding: Decoding) -> "Preprocessor":
        """For a task's examples without their candidates, which its prompt may name."""
        prompting = replace(self.prompting, prompt=None, generates=True)
        prompting = replace(prompting, solved=list(map(without_candidates, prompting.solved)))
        return replace(self, shape=Shape.GENERATION, prompting=prompting, decoding=decoding)

    @property
    def _length(self) -> int:
        reserved = self.decoding.max_tokens if self.decoding else 0
        if reserved and reserved + 8 > self.max_length:
            raise HarnessError(
                f"An answer may have {reserved} tokens, which leaves no room for the question in "
                f"{self.max_length}. Raise --max-length, or use a model that takes more."
            )
        return self.encoder.text_length(self.max_length) - reserved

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
        return encode_prompts(examples, self.prompting, tokenizer, self._length, lines)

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
