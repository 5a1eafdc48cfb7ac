"""Doing jobs in another process: a local worker, or a Slurm job.

That process is sent the request and not the data. It plans the comparison again, loads only what
its jobs need, and refuses a job whose fingerprints come out differently.
"""

from __future__ import annotations

import gc
import json
import os
import signal
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Self

from pydantic import TypeAdapter

from .._contracts.errors import HarnessError, summarise
from .._plan.inputs import Inputs, Once
from .._plan.loading import load_runs
from .._plan.plan import Plan, make_plan
from .._plan.request import SLURM_ONLY, Request
from .._plan.run import Run
from .._plugins.registry import Registry
from .._progress import LoggedProgress
from .interruptions import CrowdedError
from .jobs import Failures, Job, failure_reason

if TYPE_CHECKING:
    from .runner import Runner


@dataclass(frozen=True, kw_only=True)
class WorkerConfig:
    """What a new process needs in order to plan the same comparison."""

    request: Request
    folder: Path
    python_path: list[str]
    threads: int

    @classmethod
    def of(cls, plan: Plan, threads: int) -> Self:
        # Nothing is left for other hardware to decide.
        decided = {
            "device": plan.device.kind,
            "precision": plan.device.precision,
            "devices": plan.device.count,
            "executor": "local",
        }
        request = plan.request.model_copy(update=dict.fromkeys(SLURM_ONLY) | decided)
        return cls(request=request, folder=Path.cwd(), python_path=sys.path, threads=threads)

    @property
    def environment(self) -> dict[str, str]:
        """For the new process, since libraries size their thread pools as they load."""
        pools = ("OMP", "MKL", "OPENBLAS", "RAYON")
        return {f"{pool}_NUM_THREADS": str(self.threads) for pool in pools}


class Worker:
    """Executes the jobs that this process is sent."""

    def __init__(self, config: WorkerConfig) -> None:
        os.chdir(config.folder)
        sys.path[:] = config.python_path
        self._request, self._progress, self._once = config.request, LoggedProgress(), Once()

    @cached_property
    def _plan(self) -> Plan:
        registry = Registry.discover(files=self._request.plugin)
        inputs = Inputs(registry, self._request.data_dir, self._progress, download=True)
        return make_plan(self._request, inputs)

    @cached_property
    def _runner(self) -> Runner:
        from .runner import Runner

        return Runner(self._plan)

    def execute(self, job: Job) -> Failures:
        try:
            runs, runner = self._runs_of(job), self._runner
        except Exception as error:
            job.sharing.raise_if_crowded(error)
            self._progress.say(f"{job.title} failed. {summarise(error)}")
            return job.failing(failure_reason(error))
        failures = runner.execute(job, runs)
        if self._plan.device.kind == "cuda":
            from .memory import release_gpu_memory

            release_gpu_memory()
        return failures

    def _runs_of(self, job: Job) -> list[Run]:
        plan = self._plan
        runs = [
            self._once(cell, partial(load_runs, plan, plan.cells[cell]))[index]
            for cell, index in job.positions
        ]
        if tuple(run.fingerprint for run in runs) != job.fingerprints:
            raise HarnessError(
                "Its data, model or plugin is not what it was when the command started. Run the "
                "command again. If that recurs, a plugin reads its data in an order that varies."
            )
        return runs


def import_libraries() -> None:
    """Collecting their objects would add a third to the import, and 0.2 s to every training."""
    gc.disable()
    import_module(".runner", __package__)
    gc.freeze()
    gc.enable()


def serve() -> None:
    # The pipes move aside, so that a plugin can print without garbling an answer.
    requests = os.fdopen(os.dup(0), encoding="utf-8")
    answers = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if hasattr(os, "register_at_fork"):
        # A plugin's child that held the pipe open would hide this process's death.
        os.register_at_fork(after_in_child=lambda: os.dup2(0, answers.fileno()))
    lines = SimpleQueue[str]()

    def listen() -> None:
        for line in requests:
            lines.put(line)
        # The command has gone, perhaps killed. A training saves its checkpoint before it ends.
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=listen, daemon=True).start()
    worker = Worker(TypeAdapter(WorkerConfig).validate_json(lines.get()))
    import_libraries()
    while line := lines.get().strip():
        failures = None
        with suppress(CrowdedError):
            failures = worker.execute(TypeAdapter(Job).validate_json(line))
        sys.stdout.flush()
        print(json.dumps(failures), file=answers, flush=True)


def main() -> None:
    with suppress(KeyboardInterrupt):
        serve()
