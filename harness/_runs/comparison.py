"""Does the runs that the store lacks, one training after another."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from .._disk import cache_dir, require_writable, write_text
from .._errors import HarnessError, summarise
from .._hashing import digest
from .._leaderboard.board import Leaderboard
from .._progress import Progress
from .job import Job
from .kept import keep_model, kept_folder
from .notes import describe_point
from .plan import Plan
from .scoring import build_leaderboard
from .store import Store

if TYPE_CHECKING:
    from .runner import Runner


class Comparison:
    def __init__(self, plan: Plan, grids: Sequence[Sequence[Job]], progress: Progress) -> None:
        self._plan, self._grids, self._progress = plan, grids, progress
        self.jobs = [grid[0] for grid in grids]
        """One for each cell."""
        self._out = plan.request.out
        self._store = Store(self._out, progress)
        self._failures: dict[str, str] = {}
        supported = [job for grid in grids for job in grid if not job.unsupported]
        self.runs = [(job, seed) for job in supported for seed in plan.seeds]
        self.pending = [run for run in self.runs if not self._is_done(*run)]
        # Tasks that train on the same data, as WSC273 and PDP do, share one training.
        self.trainings: dict[tuple[str, int], list[Job]] = {}
        for job, seed in self.pending:
            self.trainings.setdefault((digest(job.training), seed), []).append(job)

    def run(self) -> None:
        """A run that fails is recorded, and the others go on."""
        require_writable(self._out, "Choose another --out.")
        if not self.trainings:
            return
        runner = self.start()
        for number, ((training, seed), jobs) in enumerate(self.trainings.items(), start=1):
            title = f"[{number}/{len(self.trainings)}] {self._title(jobs)}, seed {seed}"
            with (
                self._recording_failure(jobs, seed, title),
                self._store.claim(f"{training}-{seed}"),
            ):
                self._train_and_score(runner, jobs, seed, title)

    def leaderboard(self) -> Leaderboard:
        return build_leaderboard(self._plan, self._grids, self._store, self._failures)

    def start(self) -> Runner:
        """Raise for whatever would fail every run, before any of them starts."""
        require_writable(cache_dir(), "Set HARNESS_CACHE to another folder.")
        from .runner import Runner

        runner = Runner(self._plan, self._progress)
        for model, checkpoint in {
            job.cell.model: job.checkpoint for job, _ in self.pending
        }.items():
            try:
                runner.load(checkpoint)
            except Exception as error:
                raise HarnessError(f"Cannot use the model {model}. {summarise(error)}") from error
        return runner

    def _is_done(self, job: Job, seed: int) -> bool:
        fingerprint = job.fingerprint(seed)
        if self._plan.request.keep_models and not kept_folder(self._out, fingerprint):
            return False
        return self._store.load(fingerprint) is not None

    def _train_and_score(self, runner: Runner, jobs: Sequence[Job], seed: int, title: str) -> None:
        # Another command may have done some of them while this one waited.
        if jobs := [job for job in jobs if not self._is_done(job, seed)]:
            trained = runner.train(jobs[0], seed, title)
            for job in jobs:
                with self._recording_failure([job], seed, title):
                    self._store.save(runner.score(job, trained))
                    if self._plan.request.keep_models:
                        self._progress.say(f"Kept {keep_model(job, seed, trained.prepared.model)}")

    def name(self, job: Job) -> str:
        several_models = len({job.cell.model for job in self.jobs}) > 1
        return job.cell.row if several_models else job.cell.method.label

    def _title(self, jobs: Sequence[Job]) -> str:
        tasks = " and ".join(dict.fromkeys(job.cell.protocol.task.title for job in jobs))
        point = [describe_point(jobs[0].schedule)] if len(jobs[0].cell.protocol.grid) > 1 else []
        return ", ".join([self.name(jobs[0]), tasks, *point])

    @contextmanager
    def _recording_failure(self, jobs: Sequence[Job], seed: int, title: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            for job in jobs:
                self._failures[job.fingerprint(seed)] = _without_paths(summarise(error))
            log = self._out / "runs" / f"{jobs[0].fingerprint(seed)}.log"
            self._progress.say(f"{title} failed. {summarise(error)} (traceback: {log})")
            with suppress(OSError):  # A full disk may be why it failed.
                write_text(log, traceback.format_exc())


def _without_paths(message: str) -> str:
    """A leaderboard gets published, so a path in it keeps only its last part."""
    return re.sub(r"(?<![\w:/.])(?:[A-Za-z]:)?(?:[/\\][^\s/\\'\"]+)+[/\\]", "", message)
