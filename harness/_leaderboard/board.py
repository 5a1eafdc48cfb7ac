"""The leaderboard, field for field as leaderboard.json holds it."""

import json
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

FORMAT = 1

Status = Literal["complete", "incomplete", "failed", "unsupported"]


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
class TaskColumn:
    title: str
    shape: str
    metrics: Sequence[str]
    labels: Sequence[str]
    split: str
    digest: str
    """Of the scored examples."""
    gold: Sequence[float]
    groups: Sequence[str | None] | None
    """Each example's, if any has one."""
    clusters: Sequence[int] | None
    """Examples with one number are not independent. None if all are."""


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
    cost: Mapping[str, Sequence[float]]
    stages: Sequence[Mapping[str, Any]]
    runs: Sequence[str]
    """Fingerprints in the result store."""
    predictions: Sequence[Sequence[float]]
    notes: Sequence[str]
    """What a reader must know about the task and the data before quoting this cell."""
    method_notes: Sequence[str]
    """The same about the method."""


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

    def to_json(self) -> str:
        text = json.dumps({"format": FORMAT, **asdict(self)}, indent=1, allow_nan=False)
        # A list of numbers or single words takes one line. No JSON string holds a line break.
        short = re.compile(r'\[(?:\n *[-+.\w"]+,?)+\n *\]')
        return short.sub(lambda match: "".join(match[0].split()), text) + "\n"
