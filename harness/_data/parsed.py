"""A large built-in knowledge source is parsed once, and later commands read it from the cache."""

from collections.abc import Callable
from dataclasses import asdict
from inspect import isfunction
from os.path import getsize
from pathlib import Path
from typing import Any

from .._contracts.data import Data
from .._contracts.errors import Caveat
from .._contracts.hashing import digest_files
from .._contracts.knowledge import Entry
from .load import Loaded, load_knowledge
from .locate import Locator
from .memos import remembered

_LARGE = 1 << 20
"""In bytes, of the source's files."""


def load_parsed(title: str, data: Data[Entry], locator: Locator) -> Loaded[Entry]:
    """`load_knowledge`, through the cache where that is safe and worth it."""
    located = locator.locate(title, data)
    reader, paths = _built_in_reader(located.reader), located.paths
    if not (reader and all(map(Path.is_file, paths)) and sum(map(getsize, paths)) >= _LARGE):
        return load_knowledge(title, data, located)
    name = ["knowledge", title, reader, [str(path.resolve()) for path in paths]]
    inputs = [digest_files(paths), located.size, data.size]
    return _restore(
        remembered(name, inputs, lambda: _columns(load_knowledge(title, data, located)))
    )


def _built_in_reader(reader: Callable[..., Any] | None) -> str | None:
    """Its name, if it is ours. What another reader gives may depend on more than its files."""
    if isfunction(reader) and not reader.__closure__:
        name = f"{reader.__module__}.{reader.__qualname__}"
        return name if name.startswith("harness_knowledge.") else None
    return None


def _columns(loaded: Loaded[Entry]) -> dict[str, Any]:
    numbers: dict[tuple[str, bool], int] = {}
    return {
        "texts": [entry.text for entry in loaded.items],
        "key_numbers": [numbers.setdefault((e.key, e.event), len(numbers)) for e in loaded.items],
        "keys": [key for key, _ in numbers],
        "events": [event for _, event in numbers],
        "caveats": list(map(asdict, loaded.caveats)),
        "counts": [loaded.title, loaded.dropped, loaded.rows, loaded.official_rows],
        "properties": {"digest": loaded.digest, "is_composed": loaded.is_composed},
    }


def _restore(columns: dict[str, Any]) -> Loaded[Entry]:
    keys, events = (map(columns[n].__getitem__, columns["key_numbers"]) for n in ("keys", "events"))
    entries = list(map(Entry, columns["texts"], keys, events))
    title, dropped, rows, official_rows = columns["counts"]
    caveats = [Caveat(**caveat) for caveat in columns["caveats"]]
    loaded = Loaded(title, entries, dropped, rows, official_rows, caveats)
    vars(loaded).update(columns["properties"])
    return loaded
