"""The runs that are not stored yet, divided into jobs that separate processes can do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from .._plan.comparison import Comparison
from .._plan.run import Run
from .._plan.wording import describe_training
from .._run.status import Failures, is_done
from .._store.results import ResultStore
from .._store.stages import stage_path
from .._training.sharing import Sharing

if TYPE_CHECKING:
    from .._run.runner import Runner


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

    def execute(self, runner: Runner, runs: Sequence[Run]) -> Failures:
        from .._run.execute import execute_runs, execute_stages  # They import transformers.

        runner.sharing = self.sharing
        if self.is_pretraining:
            return execute_stages(runner, runs[0], self.title)
        return execute_runs(runner, runs, self.title)

    def failing(self, reason: str) -> Failures:
        return dict.fromkeys([self.key] if self.is_pretraining else self.fingerprints, reason)


class JobQueue:
    """A comparison's pending jobs, with pretraining first, and the failures so far."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self.failures: Failures = {}
        self._store = ResultStore(comparison.plan.request.out, comparison.progress)
        self._asked = set[str]()
        self.jobs = self._pending()

    def advance(self) -> None:
        """Go on to the later seeds of untrained rows whose first seed proved to be random."""
        self.jobs = self._pending()

    @property
    def trainings(self) -> list[Job]:
        return [job for job in self.jobs if not job.is_pretraining]

    def runs_of(self, job: Job) -> list[Run]:
        return [self.comparison.runs[cell][index] for cell, index in job.positions]

    def is_done(self, job: Job) -> bool:
        if job.is_pretraining:
            return stage_path(job.key).is_file()
        return all(is_done(run, self._store) for run in self.runs_of(job))

    def fail_if_blocked(self, job: Job) -> bool:
        """Whether the job's pretraining has failed, which is then recorded as its own failure."""
        if reason := self.failures.get(job.after or ""):
            self.failures |= job.failing(f"Its pretraining failed. {reason}")
        return bool(reason)

    def _is_due(self, run: Run) -> bool:
        if run.data.unsupported or run.fingerprint in self._asked or is_done(run, self._store):
            return False
        return run.first is None or self._store.load(run.first.fingerprint) is not None

    def _pending(self) -> list[Job]:
        comparison = self.comparison
        # Tasks that train on the same data, as WSC273 and PDP do, share one training.
        sharing: dict[str, dict[tuple[int, int], Run]] = {}
        for cell, cell_runs in enumerate(comparison.runs):
            for index, run in enumerate(cell_runs):
                if self._is_due(run):
                    sharing.setdefault(run.training_key, {})[cell, index] = run
        self._asked |= {run.fingerprint for placed in sharing.values() for run in placed.values()}

        pretrainings: dict[str, Job] = {}
        trainings = []
        for number, (key, placed) in enumerate(sharing.items(), start=1):
            runs = list(placed.values())
            row, seed = comparison.row_name(runs[0]), runs[0].repeat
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
