"""The values of a leaderboard, field for field as leaderboard.json holds them."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from .errors import PREFIX, Caveat, HarnessError, unknown
from .hashing import digest

BASELINE = "none"
WITH_GOLD_FACTS = ("gold", "noisy")
"""The controls that are given each example's gold facts, and so are never ranked."""
PART = "part:"
"""Before an injector's name, it is a combination's difference from that part."""
NORMALISED = "accuracy_norm"
"""It stands beside `accuracy` where a decoder scores candidates. No test or average uses it."""

Status = Literal["complete", "incomplete", "failed", "unsupported"]
Verdict = Literal["better", "worse", "inconclusive"]
Numbers = Sequence[int | float]


@dataclass(frozen=True, kw_only=True)
class Score:
    """One metric's scores over the seeds, with their mean. None stands for undefined."""

    mean: float | None
    sd: float | None
    """The sample standard deviation, which needs two seeds."""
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
    """One cell's score minus another's, with its significance test if one can be made."""

    value: float
    low: float | None = None
    high: float | None = None
    """The 95% interval, for this difference alone."""
    p: float | None = None
    p_holm: float | None = None
    """Two-sided, before and after the correction for all the table's tests."""
    detectable: float | None = None
    """The smallest true difference that the test would find with 80% power."""
    verdict: Verdict | None = None
    seeds_needed: int | None = None
    examples_needed: int | None = None
    """After an inconclusive verdict, about how many in all would detect a difference of this size,
    or of one point if that is more. None where more of that kind would not be enough."""
    needs_both: bool = False
    """Whether it takes those seeds and those examples together. Otherwise either will do. If it
    is true and they are None, even 30 times as many of both would not be enough."""


@dataclass(frozen=True, kw_only=True)
class TaskColumn:
    """A task as a leaderboard holds it: its metrics, and its scored examples' gold labels."""

    title: str
    shape: str
    metrics: Sequence[str]
    labels: Sequence[str]
    split: str
    digest: str
    """Of the scored examples."""
    gold: Numbers
    """For generation each is 1, and a prediction is 1 if the answer matches and otherwise 0."""
    groups: Sequence[str | None] | None
    """Each example's, if any has one."""
    clusters: Sequence[int] | None
    """Examples with one number are not independent. None if all are."""
    chance: float | None = None
    """The score of guessing among the candidates, or of the best constant answer. An old
    leaderboard does not have it for a task with candidates."""
    group_chance: Mapping[str, float] = field(default_factory=dict)
    """The same for each group."""
    folds: Sequence[int] | None = None
    """Under cross-validation, the fold in which each example was scored, from 0."""
    by_fold: bool = False
    """Whether a score is the mean of the folds' scores. Older leaderboards pool the predictions."""

    @property
    def fold_count(self) -> int | None:
        return max(self.folds) + 1 if self.folds else None

    @property
    def is_averaged(self) -> bool:
        """Whether that makes a difference, as it does for every metric but accuracy."""
        return self.by_fold and set(self.metrics) != {"accuracy"}

    def scores_as(self, other: TaskColumn) -> bool:
        """Whether both score the same examples by the same metrics."""
        mine, theirs = (
            (c.digest, list(c.gold), list(c.metrics), c.is_averaged) for c in (self, other)
        )
        return mine == theirs


@dataclass(frozen=True, kw_only=True)
class Cell:
    """The result of one method with one model on one task. Its lists have an item per seed."""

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
    """From the `baseline`, each of its controls by kind, each `part:NAME`, and any `rival`."""
    selection: Mapping[str, Any] = field(default_factory=dict)
    """How the settings and the epoch were chosen, unless they were given."""
    losses: Mapping[str, Numbers] = field(default_factory=dict)
    """The mean training `loss` in windows that end at each `step`, and any added `term`."""
    digests: Mapping[str, str] = field(default_factory=dict)
    """Of the model, the data and the knowledge, by title."""
    caveats: Sequence[Caveat] = ()
    """Its `warnings` as typed values."""
    model_commit: str | None = None
    """For a model from the Hub, the commit of its repository that was used."""
    recall: Numbers = ()
    """The share of a scored example's gold facts that it was given, on average. For questions
    without gold facts, it is the share whose answer occurs in what the model was given."""
    facts_in_source: float | None = None
    """The same share for the whole knowledge source, which is the highest recall possible."""
    answers_changed: Numbers = ()
    """The share of a sample's answers that change when it is given other examples' knowledge."""
    normalised_predictions: Sequence[Numbers] = ()
    """The predictions behind `accuracy_norm`."""
    example_scores: Mapping[str, Sequence[Numbers]] = field(default_factory=dict)
    """Each example's score, by each metric that is a mean of scores which `predictions` lacks."""
    side_metrics: Sequence[str] = ()
    """Those of `metrics` that are only reported, such as `token_f1` beside `match`."""
    answers: Mapping[str, Numbers] = field(default_factory=dict)
    """Of generated answers: their mean number of `words`, and the shares that are `empty` and that
    were `cut` at the cap on their tokens."""
    forgetting_interval: Sequence[float] = ()
    """The two ends of the 95% interval of `forgetting`, over seeds and texts."""
    group_differences: Mapping[str, Mapping[str, Difference]] = field(default_factory=dict)
    """`differences` again, for each group of examples."""
    among_best: Sequence[str] = ()
    """Where it is its model's best row, or is shown to be within two points of that: on the `task`,
    on the `average` over tasks, and on each `group:NAME`."""

    def __post_init__(self) -> None:
        # The notes decide which warnings there are, since older leaderboards have only those.
        typed = {str(caveat): caveat for caveat in self.caveats}
        caveats = [typed.get(note) or Caveat(note.removeprefix(PREFIX)) for note in self.warnings]
        object.__setattr__(self, "caveats", caveats)

    @property
    def score(self) -> float | None:
        """The mean of the task's metrics, as in GLUE. None unless it is complete and defined."""
        untested = (NORMALISED, *self.side_metrics)
        scores = [score for name, score in self.metrics.items() if name not in untested]
        means = [score.mean for score in scores if score.mean is not None]
        defined = self.status == "complete" and len(means) == len(scores)
        return statistics.fmean(means) if defined else None

    @property
    def deterministic(self) -> bool:
        """Whether nothing in it is random, so that its one run stands for every seed."""
        return bool(self.settings.get("deterministic"))

    @property
    def forgetting(self) -> float | None:
        """How much its stages raised the language-model loss on general text, in nats per token."""
        losses = [stage.get("general_loss") for stage in self.stages]
        measured = [loss["after"] - loss["before"] for loss in losses if loss]
        return sum(measured) if measured and len(measured) == len(losses) else None

    @property
    def warnings(self) -> list[str]:
        """Those of its notes that bear on whether its score can be trusted."""
        return [note for note in (*self.notes, *self.method_notes) if note.startswith(PREFIX)]

    @property
    def key(self) -> str:
        """Identifies its runs."""
        return digest(list(self.runs))


@dataclass(frozen=True, kw_only=True)
class Change:
    """A scored example that a method and the baseline answer differently."""

    text: str
    gold: str
    before: Sequence[str]
    after: Sequence[str]
    """Each seed's answer."""
    retrieved: Sequence[str]
    """The first few descriptions of the first seed."""


@dataclass(frozen=True, kw_only=True)
class Changes:
    """How many examples a method fixed and broke in an average seed, and the clearest of each."""

    fixed: int
    broken: int
    clearest_fixed: Sequence[Change]
    clearest_broken: Sequence[Change]


@dataclass(frozen=True, kw_only=True)
class LeaderboardData:
    """The stored fields of `harness.Leaderboard`, which adds the methods."""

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
    rival: str | None = None
    """The row that every other is also tested against."""
    folders: Sequence[Path] = field(default=(), compare=False)
    """Where it was read from or written to. This is not stored."""

    def baseline(self, cell: Cell) -> Cell | None:
        """That of the cell's model and task: the row that `--baseline` named, or else `none`."""
        peers = [own for own in self.cells if (own.model, own.task) == (cell.model, cell.task)]
        named = [own for own in peers if own.settings.get("baseline")]
        return next(iter(named or [own for own in peers if own.method == BASELINE]), None)


Board = TypeVar("Board", bound=LeaderboardData)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def find_row(name: str, rows: Iterable[tuple[str, str]], what: str = "row") -> str:
    """The method or the row that is meant, given each row's method and its full name.

    Spaces do not count, and an injector's name alone is enough if it has only one method.
    """
    rows = list(rows)
    methods, wanted = list(dict.fromkeys(method for method, _ in rows)), "".join(name.split())
    for known in (*methods, *(row for _, row in rows)):
        if "".join(known.split()) == wanted:
            return known
    is_control = re.compile(r" \((random|empty|gold|noisy|repeat)\)").search
    found = [m for m in methods if re.split("[ :]", m)[0] == wanted and not is_control(m)]
    if len(found) > 1:
        raise HarnessError(f"{name!r} could be {' or '.join(map(repr, found))}. Give one in full.")
    if not found:
        raise unknown(what, name, methods)
    return found[0]
