"""Keeps the outcome of slow preparation in the cache, so that the next command starts at once."""

import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar, cast

from .._contracts.hashing import digest, digest_files
from .._storage import cache_dir, locked, replacing

Value = TypeVar("Value")

MANY = 50_000
"""Work on fewer texts than this is too quick to be worth a file."""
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
