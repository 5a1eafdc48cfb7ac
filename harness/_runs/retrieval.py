"""Runs a retriever over a split once, and caps each example's hits."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from .._contracts.knowledge import Entry, Hit, Retriever, Search
from .._data.load import Loaded
from .._disk import cache_dir, making, replacing
from .._errors import HarnessError
from .._hashing import derive_seed, digest
from .._plugins.options import Configured
from .._progress import Progress

_QUERIES_PER_CALL = 1024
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
        kept = order[
            (np.diff(queries[order], prepend=-1) | np.diff(entries[order], prepend=0)) != 0
        ]
        bounds = np.searchsorted(queries[kept], np.arange(count + 1))
        return cls(bounds, entries[kept], scores[kept], spans.reshape(-1, 2)[kept])

    def matches(self) -> list[NDArray[np.int32]]:
        """Each query's entries."""
        return np.split(self.entries, self.bounds[1:-1])

    def best(self, index: int, query: str, seed: int, cap: int | None) -> list[Hit]:
        """Best first. Ties fall by the seed and the query alone, never by the batch or split."""
        start, end = self.bounds[index : index + 2]
        if start == end:
            return []
        luck = np.random.default_rng(derive_seed(seed, "ties", query)).random(end - start)
        kept = start + np.lexsort((luck, -self.scores[start:end]))[:cap]
        columns = (
            self.entries[kept].tolist(),
            self.scores[kept].tolist(),
            self.spans[kept].tolist(),
        )
        return [
            Hit(entry, score, None if left < 0 else (left, right))
            for entry, score, (left, right) in zip(*columns, strict=True)
        ]


class Retrieval:
    """One retriever over one knowledge source. Its index is built only if a query is new."""

    def __init__(
        self, retriever: Configured[Retriever], knowledge: Loaded[Entry], progress: Progress
    ) -> None:
        self._retriever = retriever
        self._progress = progress
        self.entries = knowledge.items
        self._folder = cache_dir() / "retrieval" / digest([retriever.identity, knowledge.digest])

    @cached_property
    def _search(self) -> Search:
        folder = self._folder / "index"
        with making(folder):
            folder.mkdir(exist_ok=True)
            search = self._retriever.plugin.index(self.entries, folder)
        self._retriever.source.verify()  # Before any of its hits reach the cache.
        return search

    def hits(self, queries: Sequence[str], title: str) -> Hits:
        path = self._folder / f"{digest(queries)}.safetensors"
        with making(path):
            if path.is_file():
                try:
                    arrays: dict[str, Any] = load_file(path)
                    return Hits(**arrays)
                except SafetensorError:
                    self._progress.say(f"{path} is damaged, and will be made again.")
            hits = self.search(queries, title)
            with replacing(path) as draft:
                save_file(vars(hits), draft)
        return hits

    def search(self, queries: Sequence[str], title: str) -> Hits:
        """Like `hits`, without the cache."""
        hits = Hits.collect(self._in_chunks(queries, title))
        name = self._retriever.name
        if ((hits.entries < 0) | (hits.entries >= len(self.entries))).any():
            raise HarnessError(f"The retriever {name} gave a hit that is not one of the entries.")
        if np.isnan(hits.scores).any():
            raise HarnessError(f"The retriever {name} gave a score that is not a number.")
        return hits

    def _in_chunks(self, queries: Sequence[str], title: str) -> Iterable[Iterable[Hit]]:
        starts = range(0, len(queries), _QUERIES_PER_CALL)
        with self._progress.track(f"{self._retriever.label} on {title}", len(starts)) as advance:
            for start in starts:
                chunk = queries[start : start + _QUERIES_PER_CALL]
                answers = list(self._search(chunk))
                if len(answers) != len(chunk):
                    raise HarnessError(
                        f"The retriever {self._retriever.name} answered {len(answers)} of "
                        f"{len(chunk)} queries. It must give a list for each, even an empty one."
                    )
                yield from answers
                advance()
