"""The hits of many queries, in arrays."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._contracts.hashing import derive_seed
from .._contracts.knowledge import Hit

_NO_SPAN = (-1, -1)


@dataclass(frozen=True)
class Hits:
    """Every query's hits, end to end. Those of query `i` are `bounds[i]:bounds[i + 1]`."""

    bounds: NDArray[np.int64]
    entries: NDArray[np.int32]
    scores: NDArray[np.float32]
    spans: NDArray[np.int32]

    @classmethod
    def collect(cls, per_query: Iterable[Iterable[Hit]]) -> Self:
        # Arrays of plain numbers, since a large split has tens of millions of hits.
        ends, entries, scores, spans = [0], array("i"), array("f"), array("i")
        for hits in per_query:
            for entry, score, span in hits:
                entries.append(entry)
                scores.append(score)
                spans.extend(span or _NO_SPAN)
            ends.append(len(entries))
        queries = np.repeat(np.arange(len(ends) - 1), np.diff(ends))
        return cls._distinct(len(ends) - 1, queries, *map(np.asarray, (entries, scores, spans)))

    @classmethod
    def _distinct(cls, count: int, *columns: NDArray[Any]) -> Self:
        """An entry that matches a query twice counts once, with its best score."""
        queries, entries, scores, spans = columns
        order = np.lexsort((-scores, entries, queries))
        chosen = order[
            (np.diff(queries[order], prepend=-1) | np.diff(entries[order], prepend=0)) != 0
        ]
        bounds = np.searchsorted(queries[chosen], np.arange(count + 1))
        return cls(bounds, entries[chosen], scores[chosen], spans.reshape(-1, 2)[chosen])

    def matches(self) -> list[NDArray[np.int32]]:
        """Each query's entries."""
        return np.split(self.entries, self.bounds[1:-1])

    def best(self, index: int, query: str, seed: int, cap: int | None) -> list[Hit]:
        """Best first. Ties are broken by the seed and the query alone, never by the batch."""
        start, end = self.bounds[index : index + 2]
        if start == end:
            return []
        tie_breaker = np.random.default_rng(derive_seed(seed, "ties", query)).random(end - start)
        chosen = start + np.lexsort((tie_breaker, -self.scores[start:end]))[:cap]
        columns = (
            self.entries[chosen].tolist(),
            self.scores[chosen].tolist(),
            self.spans[chosen].tolist(),
        )
        return [
            Hit(entry, score, None if left < 0 else (left, right))
            for entry, score, (left, right) in zip(*columns, strict=True)
        ]
