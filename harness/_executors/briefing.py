"""What another process needs in order to do a comparison's units."""

import os
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from .._errors import HarnessError, summarise
from .._plugins.registry import Registry
from .._progress import LoggedProgress
from .._runs.gathering import make_grid
from .._runs.inputs import Inputs, Once
from .._runs.job import Job
from .._runs.plan import Plan, make_plan
from .._runs.request import Request
from .._runs.units import Failures, Performer, Unit, without_paths


@dataclass(frozen=True, kw_only=True)
class Briefing:
    request: Request
    folder: Path
    python_path: list[str]
    threads: int

    @classmethod
    def of(cls, plan: Plan, threads: int) -> Self:
        unset: dict[str, Any] = dict.fromkeys(Request.SLURM_ONLY)
        # Nothing is left for other hardware to decide.
        request = replace(
            plan.request,
            preset=plan.preset,
            device=plan.device.kind,
            precision=plan.device.precision,
            executor="local",
            **unset,
        )
        return cls(request=request, folder=Path.cwd(), python_path=sys.path, threads=threads)

    @property
    def environment(self) -> dict[str, str]:
        """For the new process, since libraries size their thread pools as they load."""
        pools = ("OMP", "MKL", "OPENBLAS", "RAYON")
        return {f"{pool}_NUM_THREADS": str(self.threads) for pool in pools}


class Briefed:
    """Plans the comparison again, and reads only what its own units need."""

    def __init__(self, briefing: Briefing) -> None:
        os.chdir(briefing.folder)
        sys.path[:] = briefing.python_path
        self._request, self._progress, self._once = briefing.request, LoggedProgress(), Once()

    @cached_property
    def _inputs(self) -> Inputs:
        registry = Registry.discover(files=self._request.plugin)
        return Inputs(registry, self._request.data_dir, self._progress, download=True)

    @cached_property
    def _plan(self) -> Plan:
        return make_plan(self._request, self._inputs)

    @cached_property
    def _performer(self) -> Performer:
        return Performer(self._plan, self._inputs.registry, self._progress)

    def perform(self, unit: Unit) -> Failures:
        try:
            jobs = [self._job(cell, unit) for cell in unit.cells]
        except Exception as error:
            self._progress.say(f"{unit.title} failed. {summarise(error)}")
            return unit.failing(without_paths(summarise(error)))
        return self._performer.perform(unit, jobs)

    def _job(self, cell: int, unit: Unit) -> Job:
        plan = self._plan
        job = self._once(cell, lambda: make_grid(plan, plan.cells[cell], self._inputs))[unit.point]
        seed = unit.seed
        if job.weights[-1] != unit.key if seed is None else job.fingerprint(seed) not in unit.runs:
            raise HarnessError(
                "Its data, model or plugin is not what it was when the command started. Run the "
                "command again. If that recurs, a plugin reads its data in an order that varies."
            )
        return job
