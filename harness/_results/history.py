"""Several commands in one folder: the leaderboards of earlier ones, and locks of running ones."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .._contracts.errors import HarnessError
from .._contracts.hashing import digest
from .._contracts.results import Changes
from .._storage import lock_file, locked, require_writable, write_text
from .board_file import BOARD, EXAMPLES, examples_json, read_changes

_TABLES, _PRUNING = "tables", "pruning"


def earlier_boards(folder: Path) -> list[Path]:
    """The oldest first."""
    return sorted((folder / _TABLES).glob("[0-9]" * 6 + "-*.json"))


def write_board(folder: Path, files: Mapping[str, str], changes: Mapping[str, Changes]) -> None:
    """`files` are leaderboard.json and its other forms, by name."""
    with locked(folder / _TABLES / BOARD):
        with suppress(FileNotFoundError, ValueError):  # A damaged one has nothing to keep.
            if (earlier := (folder / BOARD).read_text("utf-8")) != files[BOARD]:
                _keep(folder, earlier)
        with suppress(HarnessError):
            changes = {**read_changes(folder), **changes}
        for name, text in {**files, EXAMPLES: examples_json(changes)}.items():
            write_text(folder / name, text)


@contextmanager
def in_use(folder: Path) -> Iterator[None]:
    """Keep `runs prune` from the folder. Other comparisons may use it meanwhile."""
    require_writable(folder, "Choose another --out.")
    own = folder / "runs" / f"command-{uuid.uuid4().hex}"
    with ExitStack() as stack:
        try:
            with locked(folder / _TABLES / _PRUNING):
                stack.callback(lock_file(own).unlink, missing_ok=True)
                stack.enter_context(locked(own))
        except OSError as error:
            raise HarnessError(
                f"Cannot write to {error.filename}: {error.strerror}. Choose another --out."
            ) from error
        yield


@contextmanager
def unused(folder: Path) -> Iterator[None]:
    """Raise if a command or one of its jobs is using the folder, and keep new commands waiting."""
    from filelock import FileLock, Timeout

    with locked(folder / _TABLES / _PRUNING):
        for path in lock_file(folder / "runs" / "any").parent.glob("*"):
            try:
                with FileLock(path, timeout=0):
                    pass
            except Timeout:
                raise HarnessError(
                    f"A running comparison is using {folder}, so nothing was deleted. "
                    "Try again when it has ended."
                ) from None
        yield


def _keep(folder: Path, text: str) -> None:
    ending, kept = f"-{digest(json.loads(text))[:12]}.json", earlier_boards(folder)
    number = int(kept[-1].name[:6]) + 1 if kept else 1
    write_text(copy := folder / _TABLES / f"{number:06}{ending}", text)
    os.utime(copy, ns=((folder / BOARD).stat().st_mtime_ns,) * 2)  # When its command ended.
    for path in kept:
        if path.name.endswith(ending):
            path.unlink()
