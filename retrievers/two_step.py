"""Two-step retrieval (Khot et al., 2020), for a question that needs two facts.

1. Take the K best facts for the query.
2. For each such fact f, take the L best that have both a word of the query that f lacks, and a word
   of f that the query lacks.
3. Keep the pairs that have a word of the question and a word of a candidate, and rank them by the
   sum of their two scores.

In our adaptation, a fact that has every word of the query comes first, and the first step's other
facts follow the pairs, so that no query goes without.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated

from annotated_types import Gt

from harness import Entry, Hit, Search

from .bm25 import BM25

_SEARCHED = 50
"""How many of the second step's best are looked through for the L that link."""


@dataclass(frozen=True)
class TwoStep(BM25):
    """Pairs of entries that link a question to a candidate, with BM25 in both steps."""

    results_version = "two-step/1"

    k: Annotated[int, Gt(0)] = 10
    first_facts: Annotated[int, Gt(0)] = 20
    second_facts: Annotated[int, Gt(0)] = 4

    def index(self, entries: Sequence[Entry], cache: Path) -> Search:
        terms, best = self.open(entries, cache)
        words_of = lru_cache(2**16)(lambda entry: frozenset(terms(entries[entry].text)))

        def pairs(query: str, first: Sequence[Hit]) -> Iterator[tuple[float, int, int]]:
            # A query has its question on the first line, and any candidates on the others.
            question, _, candidates = query.partition("\n")
            sides = [set(terms(part)) for part in (question, candidates) if part]
            asked = set[str]().union(*sides)
            for hit in first:
                fact = words_of(hit.entry)
                lacking, new = asked - fact, fact - asked
                if not lacking:
                    yield math.inf, hit.entry, hit.entry
                found = best(sorted(lacking | new), _SEARCHED) if lacking and new else []
                links = [h for h in found if lacking & (w := words_of(h.entry)) and new & w]
                for link in links[: self.second_facts]:
                    if all(side & (fact | words_of(link.entry)) for side in sides):
                        yield hit.score + link.score, hit.entry, link.entry

        def search(queries: Sequence[str]) -> Iterator[list[Hit]]:
            for query in queries:
                first = best(terms(query), self.first_facts)
                by_score = sorted(pairs(query, first), key=lambda pair: -pair[0])
                order = [entry for _, *pair in by_score for entry in pair]
                chosen = list(dict.fromkeys([*order, *(hit.entry for hit in first)]))[: self.k]
                yield [Hit(entry, 1 / rank) for rank, entry in enumerate(chosen, start=1)]

        return search
