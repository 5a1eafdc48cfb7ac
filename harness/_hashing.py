"""Digests and seeds that are the same in every process and on every machine."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path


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
