"""Digests and seeds that are the same in every process and on every machine."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Any


def digest(value: object) -> str:
    """A digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def digest_files(paths: Iterable[Path]) -> str:
    """A digest of the files' contents, whatever they are called."""
    contents = []
    for path in paths:
        with path.open("rb") as file:
            contents.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digest(contents)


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
