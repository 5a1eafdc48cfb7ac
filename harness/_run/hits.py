"""The hits of many queries, in arrays."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed
from .._contracts.knowledge import Hit

_NO_SPAN = (-1, -1)


@dataclass(frozen=True)
class HitArrays:
    """What an `ArraySearch` gave for one query."""

    entries: NDArray[Any]
    scores: NDArray[Any]
    spans: NDArray[Any] | None = None


@dataclass(frozen=True)
class Hits:
    """Every query's hits, end to end. Those of query `i` are `bounds[i]:bounds[i + 1]`."""

    bounds: NDArray[np.int64]
    entries: NDArray[np.int32]
    scores: NDArray[np.float32]
    spans: NDArray[np.int32]
    places: NDArray[np.int32] | None = None
    """If hits were left out for a cap, each one's place among all of its query's, by entry."""

    @classmethod
    def collect(
        cls, per_query: Iterable[Iterable[Hit] | HitArrays], cap: int | None = None
    ) -> Self:
        """With a cap, it may leave out hits that are not among the `cap` best for any seed."""
        # Arrays of plain numbers, since a large split has tens of millions of hits.
        ends, entries, scores, spans = [0], array("i"), array("f"), array("i")
        places: dict[int, NDArray[Any]] = {}
        for query, hits in enumerate(per_query):
            if isinstance(hits, HitArrays):
                columns = _columns(hits)
                if cap is not None and len(hits.entries) > cap:
                    columns, places[query] = _within_reach(columns, cap)
                flat: list[array[Any]] = [entries, scores, spans]
                for numbers, column in zip(flat, columns, strict=True):
                    numbers.frombytes(column.astype(numbers.typecode).tobytes())
            else:
                for entry, score, span in hits:
                    entries.append(entry)
                    scores.append(score)
                    spans.extend(span or _NO_SPAN)
            ends.append(len(entries))
        return cls._gather(ends, places, *map(np.asarray, (entries, scores, spans)))

    @classmethod
    def _gather(cls, ends: list[int], kept: dict[int, NDArray[Any]], *flat: NDArray[Any]) -> Self:
        entries, scores, spans = flat
        queries = np.repeat(np.arange(len(ends) - 1), np.diff(ends))
        chosen = _distinct(queries << 32 | entries.view(np.uint32), scores)
        bounds, places = np.searchsorted(queries[chosen], np.arange(len(ends))), None
        if kept:
            counts = np.diff(bounds).tolist()
            each = [kept.get(query, np.arange(count)) for query, count in enumerate(counts)]
            places = np.concatenate(each, dtype=np.int32)
        return cls(bounds, entries[chosen], scores[chosen], spans.reshape(-1, 2)[chosen], places)

    def matches(self) -> list[NDArray[np.int32]]:
        """Each query's entries."""
        return np.split(self.entries, self.bounds[1:-1])

    def best(self, index: int, query: str, seed: int, cap: int | None) -> list[Hit]:
        """Best first. Ties are broken by the seed and the query alone, never by the batch."""
        start, end = self.bounds[index : index + 2]
        if start == end:
            return []
        places = np.arange(end - start) if self.places is None else self.places[start:end]
        draws = np.random.default_rng(derive_seed(seed, "ties", query)).random(places[-1] + 1)
        chosen = start + np.lexsort((draws[places], -self.scores[start:end]))[:cap]
        columns = (
            self.entries[chosen].tolist(),
            self.scores[chosen].tolist(),
            self.spans[chosen].tolist(),
        )
        return [
            Hit(entry, score, None if left < 0 else (left, right))
            for entry, score, (left, right) in zip(*columns, strict=True)
        ]


def _columns(hits: HitArrays) -> list[NDArray[Any]]:
    count = len(hits.entries)
    spans = np.broadcast_to(_NO_SPAN, (count, 2)) if hits.spans is None else hits.spans
    columns = [np.asarray(hits.entries), np.asarray(hits.scores, np.float32), np.asarray(spans)]
    shapes = [column.shape for column in columns]
    if count and (shapes != [(count,), (count,), (count, 2)] or columns[0].dtype.kind not in "iu"):
        raise HarnessError(
            f"An ArraySearch gave arrays of the shapes {shapes}. Give each hit a whole number as "
            "its entry, a score and, if there are spans, a start and an end."
        )
    return columns


def _distinct(keys: NDArray[Any], scores: NDArray[Any]) -> NDArray[Any]:
    """In the keys' order. An entry that matches a query twice counts once, with its best score."""
    if (keys[1:] > keys[:-1]).all():
        return np.arange(len(keys))
    order = np.lexsort((-scores, keys))
    return order.compress(np.append(True, np.diff(keys[order]) != 0))


def _within_reach(columns: list[NDArray[Any]], cap: int) -> tuple[list[NDArray[Any]], NDArray[Any]]:
    """The best hits with all that tie with the last of them, and their places."""
    distinct = _distinct(columns[0], columns[1])
    scores = columns[1][distinct]
    least = np.sort(scores)[-min(cap, len(scores))]
    # A score that is not a number stays, so that it is reported.
    places = np.flatnonzero(~(scores < least))
    return [column[distinct[places]] for column in columns], places
