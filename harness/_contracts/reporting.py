"""What trackers, output formats and plotting plugins receive."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class RunEvent:
    """What `harness_run_event` is told: a run has started, taken a step, finished or failed."""

    kind: Literal["started", "step", "finished", "failed"]
    run: str
    """The run's fingerprint."""
    row: str
    task: str
    seed: int
    settings: Mapping[str, Any]
    out: Path
    step: int = 0
    """From 1, for a `step`; the last one, for `finished`."""
    values: Mapping[str, float] = field(default_factory=dict)
    """A step's `loss`; a finished run's defined metrics and its cost."""
    reason: str | None = None
    """Why it failed."""


@dataclass(frozen=True, kw_only=True)
class Format:
    """A way to write a leaderboard as text, for `--format`."""

    title: str
    render: Callable[[Any], str]
    """Takes a `harness.Leaderboard`."""
    with_appendix: Callable[[Any], str] | None = None
    """Renders for `--appendix`, which adds what it takes to repeat the experiment."""


@dataclass(frozen=True, kw_only=True)
class Line:
    """One line of a `Chart`, with the standard deviation over seeds at each point."""

    x: Sequence[float]
    y: Sequence[float]
    sd: Sequence[float] | None = None
    low: Sequence[float] | None = None
    high: Sequence[float] | None = None
    """The ends of each point's 95% interval, in place of `sd`."""


@dataclass(frozen=True, kw_only=True)
class Chart:
    """A line chart that an analysis asks the `harness_draw` hook to draw."""

    title: str
    x_label: str
    y_label: str
    lines: Mapping[str, Line]
    categorical: bool = False
    """Whether x takes a few values, to be spaced evenly and marked."""
    ticks: Sequence[str] = ()
    """The names of those values, if x holds their places from 0."""
