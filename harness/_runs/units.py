"""The pieces of a comparison that can run apart, and the doing of one."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from .._disk import write_text
from .._errors import summarise
from .._leaderboard.metrics import METRICS
from .._plugins.registry import Registry
from .._progress import Progress
from .events import Events
from .job import Job
from .kept import keep_model, kept_folder
from .plan import Plan
from .store import Store

if TYPE_CHECKING:
    from .runner import Runner, Trained

Failures = dict[str, str]
"""Why runs failed, by fingerprint; or why a stage did, by its unit's key."""


@dataclass(frozen=True, kw_only=True)
class Unit:
    """One training with the tasks that it serves; or, without a seed, one injector's stages."""

    key: str
    title: str
    cells: tuple[int, ...]
    point: int
    """Places in the plan's cells, and in their grid."""
    seed: int | None
    runs: tuple[str, ...] = ()
    after: str | None = None
    """The key of the stage that it starts from, if that is still to do."""

    def failing(self, reason: str) -> Failures:
        return dict.fromkeys(self.runs or [self.key], reason)


def is_done(job: Job, seed: int, store: Store) -> bool:
    request, fingerprint = job.plan.request, job.fingerprint(seed)
    if request.keep_models and not kept_folder(request.out, fingerprint):
        return False
    return store.load(fingerprint) is not None


class Performer:
    """Does units in this process. One that fails is recorded, and raises nothing."""

    def __init__(self, plan: Plan, registry: Registry, progress: Progress) -> None:
        self._plan, self._progress = plan, progress
        self._store, self._events = Store(plan.request.out, progress), Events(registry, progress)

    @cached_property
    def runner(self) -> Runner:
        from .runner import Runner

        return Runner(self._plan, self._progress)

    def perform(self, unit: Unit, jobs: Sequence[Job]) -> Failures:
        failures: Failures = {}
        with self._recording(unit, jobs, failures):
            if unit.seed is None:
                self.runner.pretrain(jobs[0])
            else:
                with self._store.claim(unit.key):
                    self._train(unit, unit.seed, jobs, failures)
        return failures

    def _train(self, unit: Unit, seed: int, jobs: Sequence[Job], failures: Failures) -> None:
        # Another command may have done some of them while this one waited.
        if not (jobs := [job for job in jobs if not is_done(job, seed, self._store)]):
            return

        def on_loss(step: int, loss: float) -> None:
            self._events.emit(jobs, seed, kind="step", step=step, values={"loss": loss})

        self._events.emit(jobs, seed, kind="started")
        trained = self.runner.train(jobs[0], seed, unit.title, on_loss)
        for job in jobs:
            with self._recording(unit, [job], failures):
                self._score(job, seed, trained)
        if not failures:  # Or a disk too full for the result would cost the whole training.
            trained.resume.discard()

    def _score(self, job: Job, seed: int, trained: Trained) -> None:
        self._store.save(result := self.runner.score(job, trained))
        if self._plan.request.keep_models:
            self._progress.say(f"Kept {keep_model(job, seed, trained.prepared.model)}")
        if not self._events.are_heard:
            return
        gold = [example.label for example in job.scored.items if example.label is not None]
        scores = {
            m: METRICS[m].score(gold, result.predictions) for m in job.cell.protocol.task.metrics
        }
        values = {name: score for name, score in scores.items() if score is not None}
        step = len(result.losses)
        self._events.emit([job], seed, kind="finished", step=step, values={**values, **result.cost})

    @contextmanager
    def _recording(self, unit: Unit, jobs: Sequence[Job], failures: Failures) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            reason, seed = without_paths(summarise(error)), unit.seed
            keys = [unit.key] if seed is None else [job.fingerprint(seed) for job in jobs]
            failures |= dict.fromkeys(keys, reason)
            log = self._plan.request.out / "runs" / f"{keys[0]}.log"
            self._progress.say(f"{unit.title} failed. {summarise(error)} (traceback: {log})")
            with suppress(OSError):  # A full disk may be why it failed.
                write_text(log, traceback.format_exc())
            if seed is not None:
                self._events.emit(jobs, seed, kind="failed", reason=reason)


def without_paths(message: str) -> str:
    """A leaderboard gets published, so a path in it keeps only its last part."""
    return re.sub(r"(?<![\w:/.])(?:[A-Za-z]:)?(?:[/\\][^\s/\\'\"]+)+[/\\]", "", message)
