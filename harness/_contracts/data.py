"""Where a task's examples or a source's entries come from."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Generic, TypeVar

from .caveats import Caveat
from .records import Record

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
