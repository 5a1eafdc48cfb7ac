"""OUT/tables: the leaderboards that a later command into the same folder has replaced."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from .._contracts.errors import HarnessError
from .._contracts.hashing import digest
from .._contracts.results import Changes
from .files import locked, write_text
from .leaderboards import BOARD, EXAMPLES, examples_json, read_changes

_TABLES = "tables"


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


def _keep(folder: Path, text: str) -> None:
    ending, kept = f"-{digest(json.loads(text))[:12]}.json", earlier_boards(folder)
    number = int(kept[-1].name[:6]) + 1 if kept else 1
    write_text(folder / _TABLES / f"{number:06}{ending}", text)
    for path in kept:
        if path.name.endswith(ending):
            path.unlink()
