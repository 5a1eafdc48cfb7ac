"""What every retriever must do."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from unittest import SkipTest

from .._contracts.knowledge import Entry, Hit, Retriever
from .._data.load import Loaded
from .._plugins.options import Configured, configure
from .._progress import Progress
from .._run.retrieval import Retrieval
from .sandbox import Sandbox, require, synthetic_entries

_ENTRIES = synthetic_entries()
_KEYS = list(dict.fromkeys(entry.key for entry in _ENTRIES))
_QUERIES = [*_KEYS, f"Été? They {_KEYS[0]},\nand {_KEYS[-1]}.", "qqq", "?", ""]


def _configured(sandbox: Sandbox, spec: str) -> Configured[Retriever]:
    return configure(
        sandbox.registry.retrievers, sandbox.offline(sandbox.registry.retrievers, spec), {}
    )


def _search(
    sandbox: Sandbox, spec: str, calls: Sequence[Sequence[str]], cache: Path | None = None
) -> list[list[Hit]]:
    folder = cache or Path(tempfile.mkdtemp(dir=sandbox.folder))
    search = _configured(sandbox, spec).plugin.index(_ENTRIES, folder)
    return [list(hits) for queries in calls for hits in search(queries)]


def _same(first: list[list[Hit]], second: list[list[Hit]]) -> bool:
    def scores(hits: list[Hit]) -> dict[int, float]:
        return {hit.entry: hit.score for hit in hits}

    pairs = list(zip(map(scores, first), map(scores, second), strict=True))
    return all(a.keys() == b.keys() and all(abs(a[k] - b[k]) < 1e-4 for k in a) for a, b in pairs)


def valid_hits(sandbox: Sandbox, spec: str) -> None:
    # Two entries are fewer than most retrievers look for, and a bare sentence has no key.
    for entries in (_ENTRIES, [_ENTRIES[0], Entry("The goat feels calm.")]):
        source = Loaded("", entries, {}, len(entries), None)
        with sandbox.empty_cache():
            Retrieval(_configured(sandbox, spec), source, Progress()).search(_QUERIES, "")


def relevance(sandbox: Sandbox, spec: str) -> None:
    best = [
        max(hits, key=lambda hit: hit.score, default=None)
        for hits in _search(sandbox, spec, [_KEYS])
    ]
    found = sum(
        bool(hit and _ENTRIES[hit.entry].key == key) for hit, key in zip(best, _KEYS, strict=True)
    )
    require(
        found >= len(_KEYS) / 2,
        f"Asked for each of {len(_KEYS)} keys, it ranked that key's entry first for {found}. A "
        "higher score must be better, and Hit.entry an index into `entries`.",
    )


def spans(sandbox: Sandbox, spec: str) -> None:
    gives_spans = _configured(sandbox, spec).plugin.gives_spans
    found = zip(_QUERIES, _search(sandbox, spec, [_QUERIES]), strict=True)
    claimed = [
        (hit.span, query) for query, hits in found for hit in hits if gives_spans or hit.span
    ]
    if not claimed:
        raise SkipTest("It gives none.")
    require(
        all(span and 0 <= span[0] < span[1] <= len(query) for span, query in claimed),
        "A span is missing, or outside its query. Give (start, end) in characters, or neither give "
        "spans nor set gives_spans.",
    )


def neighbours(sandbox: Sandbox, spec: str) -> None:
    require(
        _same(
            _search(sandbox, spec, [_QUERIES]),
            _search(sandbox, spec, [[query] for query in _QUERIES]),
        ),
        "A query's hits depend on the other queries, or on chance. Score each by itself.",
    )


def cached(sandbox: Sandbox, spec: str) -> None:
    cache = Path(tempfile.mkdtemp(dir=sandbox.folder))
    require(
        _same(*(_search(sandbox, spec, [_QUERIES], cache) for _ in range(2))),
        "A second index() with the same cache folder gives other hits. Seed what is random, and "
        "load exactly what was saved.",
    )


CHECKS = {
    "every query gets valid hits": valid_hits,
    "a key finds its own entry": relevance,
    "spans lie in the query": spans,
    "a query's hits do not depend on other queries": neighbours,
    "a second index gives the same hits": cached,
}
