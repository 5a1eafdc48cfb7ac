"""The leaderboard, field for field as leaderboard.json holds it."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from .._hashing import digest

if TYPE_CHECKING:
    import pandas

BASELINE = "none"
WARNING = "WARNING: "
"""A note that begins so marks its cell on the table."""

Status = Literal["complete", "incomplete", "failed", "unsupported"]
Verdict = Literal["better", "worse", "inconclusive"]
Numbers = Sequence[int | float]


@dataclass(frozen=True, kw_only=True)
class Score:
    """One metric over the seeds. None stands for undefined."""

    mean: float | None
    sd: float | None
    """The sample standard deviation, which takes two seeds."""
    scores: Sequence[float | None]

    def __str__(self) -> str:
        """In percent, as tables show it."""
        if self.mean is None:
            return "undefined"
        spread = "" if self.sd is None else f" ± {100 * self.sd:.2f}"
        return f"{100 * self.mean:.2f}{spread}"

    @classmethod
    def over(cls, scores: Sequence[float | None]) -> Self:
        defined = [score for score in scores if score is not None]
        if not defined or len(defined) < len(scores):
            return cls(mean=None, sd=None, scores=scores)
        sd = statistics.stdev(defined) if len(defined) > 1 else None
        return cls(mean=statistics.fmean(defined), sd=sd, scores=scores)


@dataclass(frozen=True, kw_only=True)
class Difference:
    """One cell's score less another's. With one seed, it has a value and nothing else."""

    value: float
    low: float | None = None
    high: float | None = None
    """The 95% interval, for this difference alone."""
    p: float | None = None
    p_holm: float | None = None
    """Two-sided, before and after the correction for all the table's tests."""
    detectable: float | None = None
    """The smallest true difference that would get a verdict four times in five."""
    verdict: Verdict | None = None


@dataclass(frozen=True, kw_only=True)
class TaskColumn:
    title: str
    shape: str
    metrics: Sequence[str]
    labels: Sequence[str]
    split: str
    digest: str
    """Of the scored examples."""
    gold: Numbers
    groups: Sequence[str | None] | None
    """Each example's, if any has one."""
    clusters: Sequence[int] | None
    """Examples with one number are not independent. None if all are."""

    def scores_as(self, other: TaskColumn) -> bool:
        """Whether both score the same examples by the same metrics."""
        mine, theirs = ((c.digest, list(c.gold), list(c.metrics)) for c in (self, other))
        return mine == theirs


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One method with one model on one task. Each list has an item per finished seed."""

    row: str
    method: str
    model: str
    injector: str
    options: Mapping[str, Any]
    retriever: str | None
    retriever_options: Mapping[str, Any]
    knowledge: str | None
    control: str | None
    task: str
    shape: str
    trained_on: str
    training: str
    """Cells with the same value were scored with the same trained models."""
    settings: Mapping[str, Any]
    status: Status
    reason: str | None
    """Why the status is not `complete`."""
    examples: int
    seeds: Sequence[int]
    metrics: Mapping[str, Score]
    groups: Mapping[str, Mapping[str, Score]]
    """The metrics again, for each group of examples."""
    cost: Mapping[str, Numbers]
    stages: Sequence[Mapping[str, Any]]
    runs: Sequence[str]
    """Fingerprints in the result store."""
    predictions: Sequence[Numbers]
    notes: Sequence[str]
    """What a reader must know about the task and the data before quoting this cell."""
    method_notes: Sequence[str]
    """The same about the method."""
    differences: Mapping[str, Difference] = field(default_factory=dict)
    """From the `baseline`, and from its own `random` and `empty` controls."""
    selection: Mapping[str, Any] = field(default_factory=dict)
    """How the settings and the epoch were chosen, unless they were given."""
    losses: Mapping[str, Numbers] = field(default_factory=dict)
    """The mean training `loss` in windows that end at each `step`."""
    digests: Mapping[str, str] = field(default_factory=dict)
    """Of the model, the data and the knowledge, by title."""

    @property
    def score(self) -> float | None:
        """The mean of the task's metrics, as in GLUE. None unless it is complete and defined."""
        means = [score.mean for score in self.metrics.values() if score.mean is not None]
        whole = self.status == "complete" and len(means) == len(self.metrics)
        return statistics.fmean(means) if whole else None

    @property
    def warnings(self) -> list[str]:
        """Those of its notes that bear on whether its score can be trusted."""
        return [note for note in (*self.notes, *self.method_notes) if note.startswith(WARNING)]

    @property
    def key(self) -> str:
        """Identifies its runs."""
        return digest(list(self.runs))


@dataclass(frozen=True, kw_only=True)
class Change:
    """A scored example that a method answers otherwise than the baseline does."""

    text: str
    gold: str
    before: Sequence[str]
    after: Sequence[str]
    """Each seed's answer."""
    retrieved: Sequence[str]
    """The first few descriptions of the first seed."""


@dataclass(frozen=True, kw_only=True)
class Changes:
    """How many examples a method fixed and broke, and the clearest of each."""

    fixed: int
    broken: int
    clearest_fixed: Sequence[Change]
    clearest_broken: Sequence[Change]


@dataclass(frozen=True, kw_only=True)
class Leaderboard:
    preset: str
    device: str
    precision: str
    seeds: Sequence[int]
    environments: Sequence[Mapping[str, Any]]
    """Each distinct combination of versions and hardware that trained a run."""
    tasks: Mapping[str, TaskColumn]
    cells: Sequence[Cell]
    changes: Mapping[str, Changes] = field(default_factory=dict)
    """By a cell's `key`. They quote the data, so `to_json` leaves them out."""

    @staticmethod
    def read(path: str | PathLike[str]) -> Leaderboard:
        """A leaderboard.json, or the folder that holds it, as it was stored."""
        from .files import read_board

        return read_board(Path(path))

    def to_json(self) -> str:
        from .files import board_json

        return board_json(self)

    def records(self) -> list[dict[str, Any]]:
        """A flat one for each cell and metric."""
        from .records import records

        return [record for cell in self.cells for record in records(cell)]

    def to_frame(self) -> pandas.DataFrame:
        import pandas

        return pandas.DataFrame(self.records())

    def render(self, format: str = "terminal") -> str:
        """In any installed format."""
        from .._plugins.registry import Registry

        return Registry.discover().formats[format].render(self)

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        return f"<Leaderboard of {len(self.cells)} cells on {', '.join(self.tasks)}>"

    def _repr_html_(self) -> str:
        from markdown_it import MarkdownIt

        return str(MarkdownIt().enable("table").render(self.render("markdown")))

    def merge(self, *others: Leaderboard) -> Leaderboard:
        """One table of all the cells, with its statistics computed afresh."""
        from .merging import merge

        return merge([self, *others])

    def differences(self, pairs: Sequence[tuple[Cell, Cell]]) -> list[Difference]:
        """Each pair's first cell less its second. Both must have a score on one of these tasks."""
        from .assessment import differences

        return differences(self.tasks, pairs)

    def fault(self, cell: Cell) -> str | None:
        """How a cell contradicts itself, as one edited by hand may."""
        from .files import fault

        return fault(cell, self.tasks[cell.task])

    def name(self, cell: Cell) -> str:
        """The cell's row, without the model if the table has only one."""
        return cell.method if all(other.model == cell.model for other in self.cells) else cell.row
