"""A table, before any format has had its say."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from harness import Score

_ARROWS = {"better": "↑", "worse": "↓"}


@dataclass(frozen=True)
class Entry:
    text: str
    _: KW_ONLY
    value: float | None = None
    """What it sorts by, if it is a number."""
    scores: Sequence[Score] = ()
    best: bool = False
    """Whether the test cannot tell it from the best of the model's rows."""
    verdict: str | None = None
    warnings: Sequence[int] = ()
    """The numbers of those that bear on it."""

    @property
    def marks(self) -> str:
        numbers = f"[{','.join(map(str, self.warnings))}]" if self.warnings else ""
        return " ".join(filter(None, [_ARROWS.get(self.verdict or ""), numbers]))

    def __str__(self) -> str:
        return f"{self.text} {self.marks}".strip()


Row = Sequence[Entry]

DASH = Entry("–")


@dataclass(frozen=True, kw_only=True)
class Grid:
    title: str
    caption: str
    header: Row
    blocks: Sequence[Sequence[Row]]
    labels: int
    """How many columns hold words, which come first."""
    grouped: bool = False
    """Whether the first column names each block."""


def words(*texts: str) -> list[Entry]:
    return [Entry(text) for text in texts]


def number(value: float | None, template: str) -> Entry:
    return DASH if value is None else Entry(template.format(value), value=value)
