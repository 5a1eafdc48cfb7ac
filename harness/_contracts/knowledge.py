"""Knowledge, and finding the part of it that bears on a text."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from .configurable import Configurable
from .data import Data
from .tasks import Example

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Entry(NamedTuple):
    """One item of a knowledge source: a fact as a sentence, or a passage."""

    text: str
    """What is injected."""
    key: str = ""
    """What is matched, such as an ATOMIC head. A bare sentence has none."""
    event: bool = False
    """Whether the key is one of ATOMIC's events, as opposed to an entity."""


class Triple(Entry):
    """An entry that also says which triple it states. Its `key` is the triple's head.

    A source's reader may yield these. Only `context.triples()` returns them as such.
    """

    relation: str
    tail: str

    @classmethod
    def of(cls, entry: Entry, relation: str, tail: str) -> Self:
        triple = cls(*entry)
        triple.relation, triple.tail = relation, tail
        return triple


class Passage(Entry):
    """An entry that is a part of a document. Its `key` is the title, with which `text` begins."""

    source: str
    """Where a reader can find it, such as "guide/setup.pdf, page 3". No model sees this."""

    @classmethod
    def of(cls, title: str, body: str, source: str = "") -> Self:
        passage = cls(f"{title}: {body}", title)
        passage.source = source
        return passage


@dataclass(frozen=True)
class FromTask:
    """Entries made from a task's training examples, wherever those are found."""

    task: str
    convert: Callable[[Sequence[Example]], Iterable[Entry]]


@dataclass(frozen=True)
class GoldFacts:
    """The gold facts of all of a task's splits, as one pool in alphabetical order.

    The pool has the facts of the scored examples, so a table that uses it is marked as open-book.
    """

    task: str


@dataclass(frozen=True, kw_only=True)
class KnowledgeSource:
    """A collection of entries that `--knowledge` can name."""

    title: str
    data: Data[Entry] | FromTask | GoldFacts
    documents: bool = False
    """Whether it holds documents to answer from. The defaults then suit passages: the retriever is
    `bm25`, stages hold no text out, and each injector has its `for_documents`."""
    options: Mapping[str, Mapping[str, object]] = field(default_factory=dict, compare=False)
    """By an injector's name, defaults for its options. A task's own defaults win over these."""


class Hit(NamedTuple):
    """An entry that a retriever found for a query."""

    entry: int
    """An index into the entries."""
    score: float
    """Higher is better. A cap keeps the best."""
    span: tuple[int, int] | None = None
    """The characters of the query that matched, if any did."""


@dataclass(frozen=True)
class ArraySearch:
    """A `Search` that the harness can ask for NumPy arrays, which is far faster for many hits."""

    arrays: "Callable[[str], tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None]]"
    """Gives one query's entries, their scores and any spans, the last as `[hits, 2]`."""

    def __call__(self, queries: Sequence[str]) -> Iterator[list[Hit]]:
        for entries, scores, spans in map(self.arrays, queries):
            each = [None] * len(entries) if spans is None else map(tuple, spans.tolist())
            yield list(map(Hit._make, zip(entries.tolist(), scores.tolist(), each, strict=True)))


Search = Callable[[Sequence[str]], Iterable[Iterable[Hit]]]
"""Takes queries, and gives the hits of each in turn."""

RETRIEVAL_DEVICE: ContextVar[str | None] = ContextVar("retrieval device", default=None)


@dataclass(frozen=True)
class Retriever(Configurable):
    """Finds the entries that bear on a text. A subclass's dataclass fields are its options."""

    gives_spans: ClassVar[bool] = False
    """Whether every hit says which characters matched."""
    uses_device: ClassVar[bool] = False
    """Whether it reads `self.device`. Its index and hits are then cached for each device."""

    def index(self, entries: Sequence[Entry], cache: Path) -> Search:
        """Prepare to search `entries`.

        `cache` is a folder for this retriever, these options and these entries alone. Entries and
        queries come with their accents composed, as in Unicode's NFC.
        """
        raise NotImplementedError(f"{type(self).__name__} must define index()")

    @property
    def device(self) -> str | None:
        """Within `index`: "cpu" or "cuda", or None if the user has left the choice open."""
        return RETRIEVAL_DEVICE.get()

    def unreachable(self, entries: Sequence[Entry]) -> Mapping[str, int]:
        """How many entries no query could find, by reason. Tables and `harness retrieve` say so."""
        return {}
