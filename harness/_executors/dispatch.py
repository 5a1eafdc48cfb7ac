"""Checks that a comparison can start, and hands its jobs to the chosen executor."""

from __future__ import annotations

import shutil
import signal
from importlib.util import find_spec
from typing import TYPE_CHECKING

from .._contracts.errors import HarnessError, summarise
from .._store.files import cache_dir, require_writable
from .._training.signals import handling, terminate
from .jobs import JobQueue
from .local import run_locally

if TYPE_CHECKING:
    from .._run.runner import Runner


def execute(queue: JobQueue) -> None:
    """Do all the jobs. A run that fails is recorded in the queue, and the others go on."""
    request = queue.comparison.plan.request
    require_writable(request.out, "Choose another --out.")
    if not queue.jobs:
        return
    if request.executor == "slurm":
        _require_slurm()
    runner = checked_runner(queue)
    with handling([signal.SIGTERM], terminate):
        while queue.jobs:
            if request.executor == "slurm":
                from .slurm import run_on_slurm

                run_on_slurm(queue)
            else:
                run_locally(queue, runner)
            queue.advance()


def checked_runner(queue: JobQueue) -> Runner:
    """A runner for this process, after raising for whatever would fail every run."""
    from .._run.runner import Runner

    require_writable(cache_dir(), "Set HARNESS_CACHE to another folder.")
    comparison = queue.comparison
    runner = Runner(comparison.plan, comparison.registry, comparison.progress)
    models = {run.cell.model: run.data.model for job in queue.jobs for run in queue.runs_of(job)}
    for model, files in models.items():
        try:
            runner.load(files)
        except Exception as error:
            raise HarnessError(f"Cannot use the model {model}. {summarise(error)}") from error
    return runner


def _require_slurm() -> None:
    for program in ("sbatch", "squeue"):
        if not shutil.which(program):
            raise HarnessError(f"--executor slurm finds no {program}. Run it on the cluster.")
    if not find_spec("submitit"):
        raise HarnessError(
            "--executor slurm needs submitit. Run `pip install '.[slurm]'` in the project."
        )
