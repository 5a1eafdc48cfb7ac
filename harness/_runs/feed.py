"""Prepares examples for one model: their rows, and the descriptions that go with them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._contracts.knowledge import Hit
from .._contracts.tasks import Example, Shape
from .._hashing import derive_seed
from .._model.encoder import Description, Encoder
from .._model.examples import Encoded, encode_examples
from .methods import Method
from .retrieval import Retrieval

_Wanted = tuple[str, int | None, str | None]
"""A description's text, its most tokens, and the phrase that it matched."""


@dataclass(frozen=True, kw_only=True)
class Feed:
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

        wanted = self._choose(examples, title)
        unique = list(dict.fromkeys(one for own in wanted for one in own))
        tokens = tokenizer.encode([text for text, _, _ in unique])
        descriptions = {
            (text, most, phrase): Description(text, ids[:most], phrase)
            for (text, most, phrase), ids in zip(unique, tokens, strict=True)
        }
        return [
            replace(example, knowledge=[descriptions[one] for one in own])
            for example, own in zip(encoded, wanted, strict=True)
        ]

    def _choose(self, examples: Sequence[Example], title: str) -> list[list[_Wanted]]:
        describe = self.method.injector.plugin.describe
        wanted: list[list[_Wanted]] = [
            [(text, None, None) for text in describe(replace(example, label=None))]
            for example in examples
        ]
        if self.retrieval and (injector := self.method.retrieving):
            for example, own, hits in zip(
                examples, wanted, self.hits(examples, title), strict=True
            ):
                query = example.query
                for hit in hits:
                    text = self.retrieval.entries[hit.entry].text
                    phrase = query[slice(*hit.span)] if hit.span else None
                    own.append((text, injector.description_length, phrase))
        return wanted

    def hits(self, examples: Sequence[Example], title: str) -> Iterator[list[Hit]]:
        """What each example is given of the knowledge source. Nothing, if there is no retriever."""
        if self.retrieval and (injector := self.method.retrieving):
            queries = [example.query for example in examples]
            hits = self.retrieval.hits(queries, title)
            for index, query in enumerate(queries):
                best = hits.best(index, query, self.seed, injector.max_knowledge)
                if self.method.control == "random":
                    best = self._at_random(best, query, len(self.retrieval.entries))
                yield best

    def _at_random(self, hits: list[Hit], query: str, entries: int) -> list[Hit]:
        """As many, at the same words, and the same in every epoch."""
        random = np.random.default_rng(derive_seed(self.seed, "control", query))
        drawn = random.choice(entries, len(hits), replace=False).tolist()
        return [hit._replace(entry=entry) for hit, entry in zip(hits, drawn, strict=True)]
