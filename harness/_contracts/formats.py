"""Ways to show results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from .._leaderboard.board import Leaderboard


@dataclass(frozen=True, kw_only=True)
class Format:
    title: str
    render: Callable[[Leaderboard], str]
    with_appendix: Callable[[Leaderboard], str] | None = None
    """Renders for `--appendix`, which adds what it takes to repeat the experiment."""


@dataclass(frozen=True, kw_only=True)
class Line:
    x: Sequence[float]
    y: Sequence[float]
    sd: Sequence[float] | None = None


@dataclass(frozen=True, kw_only=True)
class Chart:
    """What an analysis asks to have drawn."""

    title: str
    x_label: str
    y_label: str
    lines: Mapping[str, Line]
    categorical: bool = False
    """Whether x takes a few values, to be spaced evenly and marked."""
