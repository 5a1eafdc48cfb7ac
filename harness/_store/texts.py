"""OUT/texts: the scored examples, and each cell's probabilities and retrieved descriptions.

They quote the data, so they are kept beside leaderboard.json and not in it.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from .._contracts.errors import HarnessError
from .files import write_text
from .leaderboards import read_stored

TEXTS, FORMAT = "texts", 1


@dataclass(frozen=True, kw_only=True)
class ExampleTexts:
    """Of one task, under its column's digest."""

    texts: Sequence[str]
    choices: Sequence[Sequence[str]]


@dataclass(frozen=True, kw_only=True)
class CellTexts:
    """Of one cell, under its key. Its lists are by seed, and then by example."""

    probabilities: Sequence[Sequence[Sequence[float]]]
    retrieved: Sequence[Sequence[Sequence[int]]]
    """Places in `descriptions`."""
    descriptions: Sequence[str]


Texts = TypeVar("Texts", ExampleTexts, CellTexts)


def texts_path(folder: Path, name: str) -> Path:
    return folder / TEXTS / f"{Path(name).name}.json"


def save_texts(folder: Path, name: str, make: Callable[[], ExampleTexts | CellTexts]) -> None:
    """The name is a digest of what they follow from, so a file that is there is up to date."""
    if not (path := texts_path(folder, name)).is_file():
        write_text(path, json.dumps({"format": FORMAT, **vars(make())}))


def load_texts(folders: Iterable[Path], name: str, kind: type[Texts]) -> Texts | None:
    for folder in folders:
        if (path := texts_path(folder, name)).is_file():
            try:
                return read_stored(path, kind)
            except HarnessError as error:
                raise HarnessError(f"{error} Delete the file first.") from error
    return None
