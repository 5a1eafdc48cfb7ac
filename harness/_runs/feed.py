"""Prepares examples for one model: their rows, and the descriptions that go with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._contracts.tasks import Example, Shape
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
            queries = [example.query for example in examples]
            hits = self.retrieval.hits(queries, title)
            for index, query in enumerate(queries):
                for hit in hits.best(index, query, self.seed, injector.max_knowledge):
                    text = self.retrieval.entries[hit.entry].text
                    phrase = query[slice(*hit.span)] if hit.span else None
                    wanted[index].append((text, injector.description_length, phrase))
        return wanted
