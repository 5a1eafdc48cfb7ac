"""Where the cache lives, and how files are written so that nobody sees half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from ._errors import HarnessError


def cache_dir() -> Path:
    moved = os.environ.get("HARNESS_CACHE")
    return Path(moved).expanduser() if moved else user_cache_path("knowledge-harness")


def require_writable(folder: Path, fix: str) -> None:
    """Fail now, and not after an hour of training."""
    try:
        with replacing(folder / ".writable") as draft:
            draft.touch()
        (folder / ".writable").unlink(missing_ok=True)
    except OSError as error:
        raise HarnessError(f"Cannot write to {folder}: {error.strerror}. {fix}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file that takes `path`'s place only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


@contextmanager
def making(path: Path) -> Iterator[None]:
    """Wait for any other process that is making `path`, and keep the rest waiting."""
    from filelock import FileLock

    locks = path.parent / ".locks"
    locks.mkdir(parents=True, exist_ok=True)
    with FileLock(locks / path.name):
        yield
