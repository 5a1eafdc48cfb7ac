"""Runs a retriever over a split once, and caches its index and its hits."""

import shutil
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed, digest
from .._contracts.knowledge import RETRIEVAL_DEVICE, ArraySearch, Entry, Hit, Retriever, Search
from .._contracts.tasks import Example, candidate_queries
from .._data.load import Loaded, composed
from .._plugins.options import Configured
from .._progress import Progress
from .._storage import (
    DamagedError,
    cache_dir,
    discard_damaged,
    has_checksums,
    locked,
    save_tensors,
    verify_tensors,
    write_checksums,
)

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


def queries_of(example: Example, *, per_candidate: bool) -> list[str]:
    queries = candidate_queries(example) if per_candidate and example.choices else [example.query]
    return list(map(composed, queries))


_QUERIES_PER_CALL = 1024


class Retrieval:
    """One retriever over one knowledge source. Its index is built only if a query is new."""

    def __init__(
        self,
        retriever: Configured[Retriever],
        knowledge: Loaded[Entry],
        progress: Progress,
        device: str | None = None,
    ) -> None:
        self._retriever, self._progress, self._device = retriever, progress, device
        self.entries, self._is_composed = knowledge.items, knowledge.is_composed
        # Embeddings differ between devices in their last bits, and so can the nearest neighbours.
        place = [device] if any(part.plugin.uses_device for part in retriever.family) else []
        name = digest([retriever.identity, knowledge.digest, *place])
        self._folder = retrieval_folder(name)

    @cached_property
    def _search(self) -> Search:
        folder, entries = self._folder / "index", self.entries
        if not self._is_composed:
            entries = [e._replace(text=composed(e.text), key=composed(e.key)) for e in entries]
        with locked(folder):
            discard_damaged(folder, self._progress)
            if not has_checksums(folder):  # Then it may be half built.
                shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(exist_ok=True)
            earlier = RETRIEVAL_DEVICE.set(self._device)
            try:
                search = self._retriever.plugin.index(entries, folder)
            finally:
                RETRIEVAL_DEVICE.reset(earlier)
            write_checksums(folder)
        self._retriever.verify()  # Before any of its hits reach the cache.
        return search

    def hits(self, queries: Sequence[str], title: str, cap: int | None = None) -> Hits:
        """A hit's span counts the characters of `composed(query)`. See `Hits.collect` for `cap`."""
        whole = self._folder / f"{digest(list(map(composed, queries)))}.safetensors"
        narrowed = whole.with_stem(f"{whole.stem}-best-{cap}")
        with locked(whole):
            if arrays := load_hits(narrowed, self._progress) or load_hits(whole, self._progress):
                return Hits(*arrays)
            hits = self.search(queries, title, cap)
            path = whole if hits.places is None else narrowed
            save_hits(path, [hits.bounds, hits.entries, hits.scores, hits.spans, hits.places])
        return hits

    def search(self, queries: Sequence[str], title: str, cap: int | None = None) -> Hits:
        """Like `hits`, without the cache."""
        hits = Hits.collect(self._in_chunks(queries, title), cap)
        name = self._retriever.name
        if ((hits.entries < 0) | (hits.entries >= len(self.entries))).any():
            raise HarnessError(f"The retriever {name} gave a hit that is not one of the entries.")
        if np.isnan(hits.scores).any():
            raise HarnessError(f"The retriever {name} gave a score that is not a number.")
        return hits

    def _in_chunks(self, queries: Sequence[str], title: str) -> Iterable[Iterable[Hit] | HitArrays]:
        starts = range(0, len(queries), _QUERIES_PER_CALL)
        with self._progress.track(f"{self._retriever.label} on {title}", len(starts)) as advance:
            for start in starts:
                chunk = list(map(composed, queries[start : start + _QUERIES_PER_CALL]))
                # One at a time, since a query's hits can be many before the cap.
                answered = 0
                for hits in self._answers(chunk):
                    answered += 1
                    yield hits
                if answered != len(chunk):
                    raise HarnessError(
                        f"The retriever {self._retriever.name} answered {answered} of "
                        f"{len(chunk)} queries. It must give a list for each, even an empty one."
                    )
                advance()

    def _answers(self, queries: Sequence[str]) -> Iterable[Iterable[Hit] | HitArrays]:
        if isinstance(search := self._search, ArraySearch):
            return (HitArrays(*search.arrays(query)) for query in queries)
        return search(queries)


_ARRAYS = ("bounds", "entries", "scores", "spans", "places")
"""Only hits that were narrowed for a cap have the last."""


def retrieval_folder(name: str) -> Path:
    return cache_dir() / "retrieval" / name


def save_hits(path: Path, arrays: Sequence[NDArray[Any] | None]) -> None:
    named = {name: a for name, a in zip(_ARRAYS, arrays, strict=True) if a is not None}
    save_tensors(path, lambda file, metadata: save_file(named, file, metadata), _label(path))


def load_hits(path: Path, progress: Progress) -> list[NDArray[Any]] | None:
    """None if they must be retrieved again, as those without a checksum are."""
    if not path.is_file():
        return None
    try:
        has_checksum = verify_tensors(path)
        with safe_open(path, framework="numpy") as file:
            if has_checksum and not _label(path).items() <= file.metadata().items():
                raise DamagedError("it holds other hits")
            names = _ARRAYS[: len(file.keys())]
            return list(map(file.get_tensor, names)) if has_checksum else None
    except (SafetensorError, DamagedError):
        progress.say(f"{path} is damaged, and will be made again.")
        return None


def _label(path: Path) -> dict[str, str]:
    """Tells a file from a copy of it under another name."""
    return {"name": f"{path.parent.name}/{path.stem}"}
