"""A comparison's runs: which are stored, which are to do, and which have failed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from .._disk import cache_dir, require_writable
from .._errors import HarnessError, summarise
from .._leaderboard.board import Leaderboard
from .._plugins.registry import Registry
from .._progress import Progress
from .job import Job, stage_path
from .notes import describe_training
from .plan import Plan
from .scoring import build_leaderboard
from .store import Store
from .units import Failures, Performer, Unit, is_done

if TYPE_CHECKING:
    from .runner import Runner


class Comparison:
    def __init__(
        self, plan: Plan, grids: Sequence[Sequence[Job]], registry: Registry, progress: Progress
    ) -> None:
        self.plan, self.progress, self._grids = plan, progress, grids
        self.jobs = [grid[0] for grid in grids]
        """One for each cell."""
        self.performer = Performer(plan, registry, progress)
        self.failures: Failures = {}
        self._store = Store(plan.request.out, progress)
        self.runs = len(plan.seeds) * sum(len(grid) for grid in grids if not grid[0].unsupported)
        self.stages, self.trainings = self._to_do()

    def jobs_of(self, unit: Unit) -> list[Job]:
        return [self._grids[cell][unit.point] for cell in unit.cells]

    def is_done(self, unit: Unit) -> bool:
        if unit.seed is None:
            return stage_path(unit.key).is_file()
        return all(is_done(job, unit.seed, self._store) for job in self.jobs_of(unit))

    def is_blocked(self, unit: Unit) -> bool:
        """Whether its stage has failed, which then fails it too."""
        if reason := self.failures.get(unit.after or ""):
            self.failures |= unit.failing(f"Its pretraining failed. {reason}")
        return bool(reason)

    def start(self) -> Runner:
        """Raise for whatever would fail every run, before any of them starts."""
        require_writable(cache_dir(), "Set HARNESS_CACHE to another folder.")
        jobs = [job for unit in self.trainings for job in self.jobs_of(unit)]
        for model, checkpoint in {job.cell.model: job.checkpoint for job in jobs}.items():
            try:
                self.performer.runner.load(checkpoint)
            except Exception as error:
                raise HarnessError(f"Cannot use the model {model}. {summarise(error)}") from error
        return self.performer.runner

    def leaderboard(self) -> Leaderboard:
        return build_leaderboard(self.plan, self._grids, self._store, self.failures)

    def name(self, job: Job) -> str:
        several_models = len({job.cell.model for job in self.jobs}) > 1
        return job.cell.row if several_models else job.cell.method.label

    def _to_do(self) -> tuple[list[Unit], list[Unit]]:
        # Tasks that train on the same data, as WSC273 and PDP do, share one training.
        shared: dict[tuple[str, int, int], list[int]] = {}
        for cell, grid in enumerate(self._grids):
            for point, job in enumerate(() if grid[0].unsupported else grid):
                for seed in self.plan.seeds:
                    if not is_done(job, seed, self._store):
                        shared.setdefault((job.key(seed), point, seed), []).append(cell)

        stages: dict[str, Unit] = {}
        trainings = []
        for number, ((key, point, seed), cells) in enumerate(shared.items(), start=1):
            jobs = [self._grids[cell][point] for cell in cells]
            what = f"{self.name(jobs[0])}, {describe_training(jobs)}"
            title = f"[{number}/{len(shared)}] {what}, seed {seed}"
            runs = tuple(job.fingerprint(seed) for job in jobs)
            unit = Unit(key=key, title=title, cells=tuple(cells), point=point, seed=seed, runs=runs)
            weights = jobs[0].weights[-1]
            if jobs[0].pretraining and not stage_path(weights).is_file():
                title = f"{self.name(jobs[0])}: pretraining"
                stages.setdefault(
                    weights, replace(unit, key=weights, title=title, seed=None, runs=())
                )
                unit = replace(unit, after=weights)
            trainings.append(unit)
        return list(stages.values()), trainings
