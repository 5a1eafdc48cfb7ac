"""Turns examples into a model's input: their rows, and the descriptions that go with them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._contracts.hashing import derive_seed
from .._contracts.knowledge import Hit
from .._contracts.nn.encoder import Description, Encoder
from .._contracts.tasks import Example, Shape
from .._model.examples import Encoded, encode_examples
from .._plan.methods import Method
from .retrieval import Retrieval


class _Fact(NamedTuple):
    """A description before it is tokenised."""

    text: str
    max_tokens: int | None = None
    phrase: str | None = None


@dataclass(frozen=True, kw_only=True)
class Preprocessor:
    """Tokenises examples for one run, and attaches each one's knowledge."""

    encoder: Encoder
    method: Method
    retrieval: Retrieval | None
    shape: Shape
    max_length: int
    seed: int

    def encode(self, examples: Sequence[Example], title: str) -> list[Encoded]:
        tokenizer = self.encoder.backbone.tokenizer
        length = self.encoder.text_length(self.max_length)
        encoded = encode_examples(examples, self.shape, tokenizer, length)

        knowledge = self._knowledge(examples, title)
        unique = list(dict.fromkeys(fact for facts in knowledge for fact in facts))
        descriptions = {
            fact: Description(fact.text, ids[: fact.max_tokens], fact.phrase)
            for fact, ids in zip(unique, tokenizer.encode([f.text for f in unique]), strict=True)
        }
        return [
            replace(example, knowledge=[descriptions[fact] for fact in facts])
            for example, facts in zip(encoded, knowledge, strict=True)
        ]

    def _knowledge(self, examples: Sequence[Example], title: str) -> list[list[_Fact]]:
        describe = self.method.injector.plugin.describe
        knowledge = [list(map(_Fact, describe(replace(e, label=None)))) for e in examples]
        if self.retrieval and (injector := self.method.retrieving):
            found = self.hits(examples, title)
            for example, facts, hits in zip(examples, knowledge, found, strict=True):
                query = example.query
                for hit in hits:
                    text = self.retrieval.entries[hit.entry].text
                    phrase = query[slice(*hit.span)] if hit.span else None
                    facts.append(_Fact(text, injector.description_length, phrase))
        return knowledge

    def hits(self, examples: Sequence[Example], title: str) -> Iterator[list[Hit]]:
        """The entries that each example is given. There are none without a retriever."""
        if self.retrieval and (injector := self.method.retrieving):
            queries = [example.query for example in examples]
            hits = self.retrieval.hits(queries, title)
            for index, query in enumerate(queries):
                best = hits.best(index, query, self.seed, injector.max_knowledge)
                if self.method.control == "random":
                    best = self._at_random(best, query, len(self.retrieval.entries))
                yield best

    def _at_random(self, hits: list[Hit], query: str, entries: int) -> list[Hit]:
        """As many random entries, matched to the same words, and the same in every epoch."""
        random = np.random.default_rng(derive_seed(self.seed, "control", query))
        drawn = random.choice(entries, len(hits), replace=False).tolist()
        return [hit._replace(entry=entry) for hit, entry in zip(hits, drawn, strict=True)]
