"""Keeps the outcome of slow preparation in the cache, so that the next command starts at once."""

import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib.util import find_spec
from inspect import isfunction
from os.path import getsize
from pathlib import Path
from typing import Any, TypeVar, cast

from .._contracts.data import Data
from .._contracts.errors import Caveat
from .._contracts.hashing import digest, digest_files
from .._contracts.knowledge import Entry
from .._storage import cache_dir, locked, replacing
from .load import Loaded, load_knowledge
from .locate import Locator

Value = TypeVar("Value")

MANY = 50_000
"""Work on fewer texts than this is too quick to be worth a file."""
_LARGE = 1 << 20
"""In bytes, of a knowledge source's files."""
_PACKAGES = ("harness", "harness_knowledge", "harness_retrievers")


def remembered(name: object, inputs: object, work: Callable[[], Value]) -> Value:
    """`work()`, which must give the same after a trip through JSON.

    There is one file for each `name`. It is used only if `inputs` and the harness's own code are
    what they were when it was written.
    """
    with suppress(OSError):
        stamp, _, body = _path(name).read_bytes().partition(b"\n")
        if stamp == _stamp(name, inputs, body):
            return cast(Value, json.loads(body))
    remember(name, inputs, value := work())
    return value


def remember(name: object, inputs: object, value: object) -> None:
    body, path = json.dumps(value, separators=(",", ":")).encode(), _path(name)
    # A cache that cannot be written costs only time here.
    with suppress(OSError), locked(path), replacing(path) as draft, draft.open("wb") as file:
        file.writelines([_stamp(name, inputs, body), b"\n", body])


def _path(name: object) -> Path:
    return cache_dir() / "prepared" / digest(name)


def _stamp(name: object, inputs: object, body: bytes) -> bytes:
    return digest([name, inputs, _code(), zlib.crc32(body)]).encode()


@cache
def _code() -> str:
    specs = filter(None, map(find_spec, _PACKAGES))
    folders = [Path(place) for spec in specs for place in spec.submodule_search_locations or ()]
    return digest_files(path for folder in folders for path in sorted(folder.rglob("*.py")))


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
