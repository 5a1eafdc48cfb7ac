"""Runs a retriever over a split once, and caches its index and its hits."""

import shutil
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from .._contracts.errors import HarnessError
from .._contracts.hashing import digest
from .._contracts.knowledge import ArraySearch, Entry, Hit, Retriever, Search
from .._data.accents import composed
from .._data.load import Loaded
from .._plugins.options import Configured
from .._progress import Progress
from .._store.files import locked
from .._store.receipts import discard_damaged, has_receipt, write_receipt
from .._store.retrieval import load_hits, retrieval_folder, save_hits
from .hits import HitArrays, Hits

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
        uses_device = type(retriever.plugin).index_on is not Retriever.index_on
        place = [device] if uses_device and device != "cpu" else []
        form = [] if self._is_composed else ["NFC"]
        name = digest([retriever.identity, knowledge.digest, *place, *form])
        self._folder = retrieval_folder(name)

    @cached_property
    def _search(self) -> Search:
        folder, entries = self._folder / "index", self.entries
        if not self._is_composed:
            entries = [e._replace(text=composed(e.text), key=composed(e.key)) for e in entries]
        with locked(folder):
            discard_damaged(folder, self._progress)
            if not has_receipt(folder):  # Then nothing vouches for what it holds.
                shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(exist_ok=True)
            search = self._retriever.plugin.index_on(entries, folder, self._device)
            write_receipt(folder)
        self._retriever.source.verify()  # Before any of its hits reach the cache.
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
