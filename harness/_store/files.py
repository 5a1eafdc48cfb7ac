"""Where the cache lives, and how files are written so that nobody sees half of one."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from .._contracts.errors import HarnessError

DEFAULT_OUT = Path("results")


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
    # In a folder of its own, since safetensors puts a scratch file of its own beside it.
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        yield (draft := Path(scratch, "draft"))
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)


def discard_drafts(path: Path) -> None:
    """Delete what a killed process left of writing `path`. Nobody may be writing it now."""
    for scratch in path.parent.glob(f".{glob.escape(path.name)}.*/"):
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def lock_file(path: Path) -> Path:
    return path.parent / ".locks" / path.name


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for any other process that is making `path`, and keep the others out meanwhile."""
    from filelock import FileLock

    lock_file(path).parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock_file(path)):
        discard_drafts(path)
        yield
