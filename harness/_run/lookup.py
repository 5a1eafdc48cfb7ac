"""Chooses the knowledge that each example is given, as text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._contracts.hashing import derive_seed
from .._contracts.knowledge import Hit
from .._contracts.tasks import Example, candidate_queries
from .._data.accents import composed
from .._plan.methods import Method
from .retrieval import Retrieval


class Fact(NamedTuple):
    """A description before it is tokenised."""

    text: str
    max_tokens: int | None = None
    phrase: str | None = None
    entry: int | None = None
    """Its place in the knowledge source, or among its example's gold facts."""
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
        return list(map(Fact, describe(replace(example, label=None, facts=()))))

    def found(self, examples: Sequence[Example], title: str) -> list[Given]:
        """What each example retrieves, or what the row's control gives it in place of that."""
        injector = self.method.retrieving
        if injector and self.method.control == "gold":
            cap, length = injector.max_knowledge, injector.description_length
            return [
                [[Fact(text, length, entry=place) for place, text in enumerate(e.facts[:cap])]]
                for e in examples
            ]
        if not (injector and self.retrieval):
            return [[[]] for _ in examples]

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

    def _at_random(self, hits: list[Hit], query: str, entries: int) -> list[Hit]:
        """As many random entries, matched to the same words, and the same in every epoch."""
        random = np.random.default_rng(derive_seed(self.seed, "control", query))
        drawn = random.choice(entries, len(hits), replace=False).tolist()
        return [hit._replace(entry=entry) for hit, entry in zip(hits, drawn, strict=True)]


def queries_of(example: Example, *, per_candidate: bool) -> list[str]:
    queries = candidate_queries(example) if per_candidate and example.choices else [example.query]
    return list(map(composed, queries))
