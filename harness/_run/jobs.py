"""The runs that are not stored yet, divided into jobs that separate processes can do."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from .._contracts.errors import HarnessError, summarise
from .._plan.loading import load_runs
from .._plan.plan import Plan
from .._plan.run import Run
from .._plan.weights import check_weights, too_large
from .._plan.wording import describe_training
from .._results.store import ResultStore
from .._storage import cache_dir
from .interruptions import Sharing
from .kept_models import kept_folder

Failures = dict[str, str]
"""Why runs or pretraining stages failed, by their fingerprints."""


def is_done(run: Run, store: ResultStore) -> bool:
    request = run.plan.request
    if run.first and (first := store.load(run.first.fingerprint)) and first.deterministic:
        return True
    if request.keep_models and not kept_folder(request.out, run.fingerprint):
        return False
    return store.load(run.fingerprint, len(run.scored.items)) is not None


def stage_path(fingerprint: str) -> Path:
    """Where a stage's changes to the weights are cached."""
    return cache_dir() / "stages" / f"{fingerprint}.safetensors"


def failure_reason(error: Exception) -> str:
    """A leaderboard gets published, so a path in the message keeps only its last part."""
    return re.sub(r"(?<![\w:/.])(?:[A-Za-z]:)?(?:[/\\][^\s/\\'\"]+)+[/\\]", "", summarise(error))


@dataclass(frozen=True, kw_only=True)
class Job:
    """What one process is asked to do: the runs that share a training, or one's pretraining.

    It names its runs without holding their data, so that it can be sent to another process.
    """

    key: str
    """The runs' `training_key`, or the fingerprint of the weights that the pretraining gives."""
    title: str
    positions: tuple[tuple[int, int], ...]
    """Where its runs are in `Comparison.runs`."""
    fingerprints: tuple[str, ...]
    is_pretraining: bool = False
    after: str | None = None
    """The key of the pretraining job that must finish first, if there is one."""
    sharing: Sharing = field(default_factory=Sharing)

    @property
    def kind(self) -> tuple[int, bool]:
        """Jobs of one kind need about the same memory."""
        return self.positions[0][0], self.is_pretraining

    def failing(self, reason: str) -> Failures:
        return dict.fromkeys([self.key] if self.is_pretraining else self.fingerprints, reason)


class Comparison:
    """A plan with all its runs, the jobs that are pending, and the failures so far."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.progress = plan, plan.inputs.progress
        check_weights(plan)
        large = list(too_large(plan))
        if refused := [advice for cell, advice in large if cell.model.local_folder() is None]:
            raise HarnessError(refused[0])  # Before the model is downloaded.
        self.runs = [load_runs(plan, cell) for cell in plan.cells]
        """The runs of each of the plan's cells."""
        self.failures: Failures = {}
        self.store = ResultStore(plan.request.out, self.progress)
        self._asked = set[str]()
        self.jobs = self._pending()
        """With those that do stages first."""
        pending = {id(self.runs_of(job)[0].cell) for job in self.jobs}
        if refused := [advice for cell, advice in large if id(cell) in pending]:
            raise HarnessError(refused[0])

    @property
    def first_runs(self) -> list[Run]:
        """One run per cell, which stands for what the cell's runs have in common."""
        return [runs[0] for runs in self.runs]

    def advance(self) -> None:
        """Go on to the later seeds of untrained rows whose first seed proved to be random."""
        self.jobs = self._pending()

    @property
    def trainings(self) -> list[Job]:
        return [job for job in self.jobs if not job.is_pretraining]

    def runs_of(self, job: Job) -> list[Run]:
        return [self.runs[cell][index] for cell, index in job.positions]

    def is_done(self, job: Job) -> bool:
        if job.is_pretraining:
            return stage_path(job.key).is_file()
        return all(is_done(run, self.store) for run in self.runs_of(job))

    def fail_if_blocked(self, job: Job) -> bool:
        """Whether the job's pretraining has failed, which is then recorded as its own failure."""
        if reason := self.failures.get(job.after or ""):
            self.failures |= job.failing(f"Its pretraining failed. {reason}")
        return bool(reason)

    def _is_due(self, run: Run) -> bool:
        if run.unsupported or run.fingerprint in self._asked or is_done(run, self.store):
            return False
        return run.first is None or self.store.load(run.first.fingerprint) is not None

    def _pending(self) -> list[Job]:
        # Tasks that train on the same data, as WSC273 and PDP do, share one training.
        sharing: dict[str, dict[tuple[int, int], Run]] = {}
        for cell, cell_runs in enumerate(self.runs):
            for index, run in enumerate(cell_runs):
                if self._is_due(run):
                    sharing.setdefault(run.training_key, {})[cell, index] = run
        self._asked |= {run.fingerprint for placed in sharing.values() for run in placed.values()}

        pretrainings: dict[str, Job] = {}
        trainings = []
        for number, (key, placed) in enumerate(sharing.items(), start=1):
            runs = list(placed.values())
            row, seed = self.plan.row_name(runs[0].cell), runs[0].repeat
            title = f"[{number}/{len(sharing)}] {row}, {describe_training(runs)}, seed {seed}"
            fingerprints = tuple(run.fingerprint for run in runs)
            job = Job(key=key, title=title, positions=tuple(placed), fingerprints=fingerprints)
            for weights in runs[0].stage_fingerprints[-1:]:
                if not stage_path(weights).is_file():
                    title = f"{row}: pretraining, seed {seed}"
                    first = replace(job, key=weights, title=title, is_pretraining=True)
                    pretrainings.setdefault(weights, first)
                    job = replace(job, after=weights)
            trainings.append(job)
        return [*pretrainings.values(), *trainings]
