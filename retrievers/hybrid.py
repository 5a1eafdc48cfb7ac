"""Reciprocal rank fusion (Cormack et al., 2009): an entry scores Σ 1 / (60 + its rank)."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from annotated_types import Ge, Gt

from harness import Entry, Hit, Retriever, Search, by_name


@dataclass(frozen=True)
class Hybrid(Retriever):
    """The entries that two retrievers rank highest together: by default, bm25 and dense."""

    results_version = "hybrid/1"

    first: Retriever = by_name("bm25:k=100")
    second: Retriever = by_name("dense:k=100:embed=texts")
    k: Annotated[int, Gt(0)] = 50
    constant: Annotated[float, Ge(0)] = 60
    """The larger it is, the less the first few ranks stand out."""

    def index(self, entries: Sequence[Entry], cache: Path) -> Search:
        first = index_in(self.first, entries, cache / "first")
        second = index_in(self.second, entries, cache / "second")

        def search(queries: Sequence[str]) -> Iterator[list[Hit]]:
            for lists in zip(first(queries), second(queries), strict=True):
                scores = defaultdict[int, float](float)
                for hits in map(ranked, lists):
                    for rank, hit in enumerate(hits, start=1):
                        scores[hit.entry] += 1 / (self.constant + rank)
                yield ranked(Hit(entry, score) for entry, score in scores.items())[: self.k]

        return search


def index_in(retriever: Retriever, entries: Sequence[Entry], folder: Path) -> Search:
    """A wrapped retriever needs a folder of its own."""
    folder.mkdir(exist_ok=True)
    return retriever.index(entries, folder)


def ranked(hits: Iterable[Hit]) -> list[Hit]:
    """Best first, and each entry once. Of equals, the first in the source comes first."""
    best: dict[int, Hit] = {}
    for hit in sorted(hits, key=lambda hit: (-hit.score, hit.entry)):
        best.setdefault(hit.entry, hit)
    return list(best.values())
