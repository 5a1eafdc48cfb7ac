"""Where a task's examples or a source's entries come from, and the rows that readers get."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from .errors import Caveat, HarnessError

_SURROGATE = re.compile("[\ud800-\udfff]")
_ABSENT = object()


def _follow(value: Any, path: str) -> Any:
    """What a dotted path leads to. A name applied to a list of objects gives that part of each."""
    if "." not in path:
        return _ABSENT
    for step in path.split("."):
        if isinstance(value, list) and step.isdecimal():
            value = value[int(step)] if int(step) < len(value) else _ABSENT
        elif isinstance(value, list):
            parts = [_part(item, step) for item in value]
            value = _ABSENT if any(part is _ABSENT for part in parts) else parts
        else:
            value = _part(value, step)
    return value


def _part(value: object, name: str) -> Any:
    if not isinstance(value, Mapping):
        return _ABSENT
    in_any_case = (part for key, part in value.items() if str(key).lower() == name.lower())
    return value[name] if name in value else next(in_any_case, _ABSENT)


class Record:
    """One row of a data file: its values by lower-case column name.

    A column may be a dotted path into nested values, such as `question.stem` or `answers.0`. Each
    accessor checks the value, and its error names the file and the line.
    """

    __slots__ = ("_number", "_path", "_unit", "_values")

    def __init__(
        self, values: Mapping[str, Any], path: Path, number: int, unit: str = "line"
    ) -> None:
        self._values = values
        self._path = path
        self._number = number
        self._unit = unit

    def __contains__(self, column: str) -> bool:
        return column in self._values or _follow(self._values, column) is not _ABSENT

    def __getitem__(self, column: str) -> Any:
        try:
            return self._values[column]
        except KeyError:
            if (value := _follow(self._values, column)) is not _ABSENT:
                return value
            found = ", ".join(self._values)
            raise self.error(f"there is no column {column!r}, only: {found}") from None

    @property
    def columns(self) -> list[str]:
        return list(self._values)

    def error(self, cause: str) -> HarnessError:
        return HarnessError(f"{self._path}, {self._unit} {self._number}: {cause}.")

    def text(self, column: str) -> str:
        value = self[column]
        # A spreadsheet makes a number of the text 42. How a date or a fraction was typed is lost.
        if type(value) is int:
            return str(value)
        if not isinstance(value, str):
            raise self.error(f"{column!r} should be text, but is {value!r}")
        return self._checked_text(column, value)

    def texts(self, column: str) -> tuple[str, ...]:
        values = self[column]
        if not (isinstance(values, list) and all(isinstance(value, str) for value in values)):
            raise self.error(f"{column!r} should be a list of texts, but is {values!r}")
        return tuple(self._checked_text(column, value) for value in values)

    def _checked_text(self, column: str, text: str) -> str:
        # JSON can spell half a character, as in a text cut within an emoji. No tokenizer takes it.
        if not text.isascii() and (half := _SURROGATE.search(text)):
            raise self.error(f"{column!r} has half a character, {half[0]!r}")
        return text.strip()

    def with_values(self, values: Mapping[str, Any]) -> "Record":
        """Other values, such as a nested object's, whose errors name the same place."""
        if not isinstance(values, Mapping):
            raise self.error(f"expected an object, found {values!r}")
        return Record(values, self._path, self._number, self._unit)

    def number(self, column: str, low: float = -math.inf, high: float = math.inf) -> float:
        try:
            value = float(self[column])
        except (TypeError, ValueError):
            raise self.error(f"{column!r} should be a number, but is {self[column]!r}") from None
        if not (math.isfinite(value) and low <= value <= high):
            raise self.error(f"{column!r} should be from {low:g} to {high:g}, but is {value:g}")
        return value

    def choice(self, column: str, count: int) -> int:
        """A label that counts from 0."""
        return self.index(column, [str(number) for number in range(count)])

    def index(self, column: str, names: Sequence[str]) -> int:
        """Which of `names` the column holds, in any letter case."""
        value = str(self[column]).strip().lower().removesuffix(".0")
        for index, name in enumerate(names):
            if name.lower() == value:
                return index
        allowed = ", ".join(names)
        raise self.error(f"{column!r} should be one of {allowed}, but is {self[column]!r}")


Item = TypeVar("Item")


@dataclass(frozen=True)
class Dropped:
    """What a reader yields for a row that it leaves out, so that the row is counted."""

    reason: str


@dataclass(frozen=True)
class Download:
    """A file to download, from the first of its addresses that works. A zip file is unpacked."""

    filename: str
    urls: tuple[str, ...]
    sha256: str


@dataclass(frozen=True)
class Files(Generic[Item]):
    """Files in the data set's folder, at any depth. Every pattern must match.

    `read` is called with the matching paths as its arguments, in the order of the patterns.
    """

    patterns: tuple[str, ...]
    read: Callable[..., Iterable[Item | Dropped | Caveat]]
    _: KW_ONLY
    download: Download | None = None
    size: int | None = None
    """The official rows of this edition, where they differ from the data set's."""


@dataclass(frozen=True)
class Hub(Generic[Item]):
    """A split on the Hugging Face Hub. `read` gets class labels by name where they have one."""

    path: str
    config: str | None
    split: str
    read: Callable[[Iterator[Record]], Iterable[Item | Dropped | Caveat]]


@dataclass(frozen=True)
class Generated(Generic[Item]):
    """Examples or entries that a function makes, with no file."""

    make: Callable[[], Iterable[Item | Dropped | Caveat]]


@dataclass(frozen=True, kw_only=True)
class Data(Generic[Item]):
    """One split or corpus, with the ways to get it in order of preference."""

    origins: tuple[Files[Item] | Hub[Item] | Generated[Item], ...]
    folders: tuple[str, ...] = ()
    """Names of its folder in the data directory. Case and punctuation do not count."""
    size: int | None = None
    """The number of rows in the official copy. Any other number gets a warning."""
    homepage: str = ""
