"""Digests and seeds that are the same in every process and on every machine."""

import hashlib
import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

_LARGE, _SETTLED_SECONDS = 1 << 26, 2


def digest(value: object) -> str:
    """A digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def cache_dir() -> Path:
    moved = os.environ.get("HARNESS_CACHE")
    return Path(moved).expanduser() if moved else user_cache_path("knowledge-harness")


def digest_files(paths: Iterable[Path]) -> str:
    """A digest of the files' contents, whatever they are called."""
    return digest(list(map(_hash_file, paths)))


def _hash_file(path: Path) -> str:
    """A large file is read again only if its status has changed, which every write does."""
    status = path.stat()
    stamp = [
        str(path.resolve()),
        status.st_ino,
        status.st_size,
        status.st_mtime_ns,
        status.st_ctime_ns,
    ]
    note = cache_dir() / "prepared" / digest(stamp)
    # A clock may be too coarse to tell a write from one that came just before.
    is_kept = status.st_size >= _LARGE and time.time() - status.st_ctime > _SETTLED_SECONDS
    if is_kept:
        with suppress(OSError, ValueError):
            found, check = note.read_text().split()
            if check == digest(found):
                return found
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    with suppress(OSError):
        if is_kept:
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(f"{found} {digest(found)}")
    return found


def derive_seed(seed: int, *purpose: object) -> int:
    """An independent seed per purpose, so that one consumer's draws never shift another's."""
    return int(digest([seed, *purpose])[:15], 16)


def run_fingerprint(training: object, scored: str, seed: int) -> str:
    """Names a run, given what its training depends on and the digest of its scored examples."""
    return digest([training, scored, seed])


def changed_fields(value: Any) -> dict[str, Any]:
    """A dataclass's fields for a fingerprint: those that have no default, or another value.

    So a field that is added later, with a default, leaves stored fingerprints valid.
    """
    return {
        field.name: getattr(value, field.name)
        for field in fields(value)
        if getattr(value, field.name)
        != (field.default if field.default_factory is MISSING else field.default_factory())
    }
