"""OUT/texts: the scored examples, and each cell's probabilities and retrieved descriptions.

They quote the data, so they are kept beside leaderboard.json and not in it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from .._storage import write_text
from .board_file import TEXTS, checked_json, damaged, is_intact, read_stored


@dataclass(frozen=True, kw_only=True)
class ExampleTexts:
    """Of one task, under its column's digest."""

    texts: Sequence[str]
    choices: Sequence[Sequence[str]]

    def fits(self, seeds: int, examples: int) -> bool:
        return len(self.texts) == len(self.choices) == examples


@dataclass(frozen=True, kw_only=True)
class CellTexts:
    """Of one cell, under its key. Its lists are by seed, and then by example."""

    probabilities: Sequence[Sequence[Sequence[float]]]
    retrieved: Sequence[Sequence[Sequence[int]]]
    """Places in `descriptions`."""
    descriptions: Sequence[str]

    def fits(self, seeds: int, examples: int) -> bool:
        places = {place for seed in self.retrieved for example in seed for place in example}
        return (
            len(self.probabilities) == len(self.retrieved) == seeds
            and all(len(seed) in (0, examples) for seed in self.probabilities)
            and all(len(seed) == examples for seed in self.retrieved)
            and places == set(range(len(self.descriptions)))
        )


Texts = TypeVar("Texts", ExampleTexts, CellTexts)


def texts_path(folder: Path, name: str) -> Path:
    return folder / TEXTS / f"{Path(name).name}.json"


def save_texts(folder: Path, name: str, make: Callable[[], ExampleTexts | CellTexts]) -> None:
    """The name is a digest of what they follow from, so a file that is intact is up to date."""
    path = texts_path(folder, name)
    if not (path.is_file() and is_intact(path.name, path.read_bytes())):
        write_text(path, checked_json(path.name, vars(make())))


def load_texts(
    folders: Iterable[Path], name: str, kind: type[Texts], seeds: int, examples: int
) -> Texts | None:
    for folder in folders:
        if (path := texts_path(folder, name)).is_file():
            texts = read_stored(path, kind, is_text=True)
            if not texts.fits(seeds, examples):  # All that can be checked of format 1.
                raise damaged(path, "it does not fit the leaderboard")
            return texts
    return None
