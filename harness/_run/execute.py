"""Hands a comparison's jobs to this process, to worker processes or to Slurm."""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from .._contracts.errors import HarnessError, summarise
from .._plan.inputs import Once
from .._storage import cache_dir, require_writable
from .interruptions import handling, terminate
from .jobs import Comparison, Failures, Job
from .placement import Placement, Slots, share_machine, threads_per_run
from .worker import WorkerConfig

if TYPE_CHECKING:
    from .runner import Runner


def execute(comparison: Comparison) -> None:
    """Do all the jobs. A run that fails is recorded in the comparison, and the others go on."""
    request = comparison.plan.request
    require_writable(request.out, "Choose another --out.")
    if not comparison.jobs:
        return
    if request.executor == "slurm":
        _require_slurm()
    runner = checked_runner(comparison)
    with handling([signal.SIGTERM], terminate):
        while comparison.jobs:
            if request.executor == "slurm":
                from .slurm import run_on_slurm

                run_on_slurm(comparison)
            else:
                run_locally(comparison, runner)
            comparison.advance()


def checked_runner(comparison: Comparison) -> Runner:
    """A runner for this process, after raising for whatever would fail every run."""
    from .._model.pretrained import check_model, load_tokenizer
    from .runner import Runner

    require_writable(cache_dir(), "Set HARNESS_CACHE to another folder.")
    runner = Runner(comparison.plan)
    models = {
        run.cell.model: run.model for job in comparison.jobs for run in comparison.runs_of(job)
    }
    for model, files in models.items():
        try:
            check_model(files, load_tokenizer(files))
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


Answer = Failures | int | None
"""A job's failures, the exit status of a process that died, or None for a GPU that was too full."""


class WorkerProcess:
    """A process that starts when first needed, and again after it has died."""

    def __init__(self, config: WorkerConfig, gpu: str) -> None:
        self._config, self._gpu = config, gpu
        self._process: subprocess.Popen[bytes] | None = None

    def submit(self, job: Job) -> None:
        if self._process is None or self._process.poll() is not None:
            gpu = {"CUDA_VISIBLE_DEVICES": self._gpu} if self._gpu else {}
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__package__}.worker import main; main()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, **self._config.environment, **gpu},
            )
            self._send(_as_json(self._config))
        self._send(_as_json(job))

    def answer(self) -> Answer:
        assert self._process
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line.endswith(b"\n"):
            return self._process.wait()
        failures: Failures | None = json.loads(line)
        if failures != {} and self._gpu:
            # After a CUDA error, all that a process does on the GPU fails.
            self.stop(busy=False)
            self.join()
        return failures

    def stop(self, *, busy: bool) -> None:
        if self._process and busy:
            self._process.terminate()
        elif self._process and self._process.poll() is None:
            self._send(b"")

    def join(self) -> None:
        if self._process:
            self._process.wait()
            for pipe in filter(None, (self._process.stdin, self._process.stdout)):
                with suppress(BrokenPipeError):
                    pipe.close()

    def _send(self, line: bytes) -> None:
        assert self._process
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `answer` finds that it has died.
            self._process.stdin.write(line + b"\n")
            self._process.stdin.flush()


def _as_json(value: WorkerConfig | Job) -> bytes:
    return TypeAdapter(type(value)).dump_json(value)


def run_locally(comparison: Comparison, runner: Runner) -> None:
    slots = share_machine(comparison)
    if slots.workers:
        config = WorkerConfig.of(comparison.plan, slots.threads)
        workers = [WorkerProcess(config, gpu) for gpu in slots.gpus or [""] * slots.workers]
        # On a CPU, each worker has its cores to itself.
        placement = Placement(slots.gpus or range(slots.workers), _room(comparison, slots))
        _run_in_workers(comparison, workers, placement)
        return
    with threads_per_run(slots.threads):
        for job in comparison.jobs:
            if not comparison.fail_if_blocked(job):
                comparison.failures |= runner.execute(job, comparison.runs_of(job))


def _room(comparison: Comparison, slots: Slots) -> Callable[[Job], int]:
    once = Once()

    def room(job: Job) -> int:
        run = comparison.runs_of(job)[0]
        guess = partial(slots.room, run, pretraining=job.is_pretraining)
        return once((job.kind, run.schedule), guess)

    return room


def _run_in_workers(
    comparison: Comparison, workers: list[WorkerProcess], placement: Placement
) -> None:
    waiting = {job.key: job for job in comparison.jobs}
    busy: dict[Future[Answer], tuple[int, Job]] = {}
    threads = ThreadPoolExecutor(len(workers))
    try:
        while waiting or busy:
            waiting = {
                key: job for key, job in waiting.items() if not comparison.fail_if_blocked(job)
            }
            unfinished = {*waiting, *(job.key for _, job in busy.values())}
            ready = [job for job in waiting.values() if job.after not in unfinished]
            for number, job in placement.start(ready).items():
                del waiting[job.key]
                # Even an idle worker holds some of the GPU's memory.
                for other in placement.beside(number) if job.sharing.room == 1 else ():
                    workers[other].stop(busy=False)
                    workers[other].join()
                workers[number].submit(job)
                busy[threads.submit(workers[number].answer)] = number, job
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                number, job = busy.pop(future)
                placement.finish(number)
                if not _record(comparison, job, future.result()):
                    placement.make_room(job)
                    waiting = {job.key: job} | waiting
    finally:
        for number, worker in enumerate(workers):
            worker.stop(busy=placement.is_busy(number))
        threads.shutdown()
        for worker in workers:
            worker.join()


def _record(comparison: Comparison, job: Job, answer: Answer) -> bool:
    """False if the job must be done again."""
    say = comparison.progress.say
    killed = isinstance(answer, int) and answer < 0 and _signal_name(answer) == "SIGKILL"
    # The workers of a GPU can also be too many for the host's memory.
    if answer is None or (killed and job.sharing.room > 1):
        say(f"{job.title} found no memory, and will be tried again with fewer runs on its GPU.")
        return False
    if isinstance(answer, int):
        say(f"{job.title} failed. {_describe_exit(answer)}")
        answer = job.failing(_describe_exit(answer))
    comparison.failures |= answer
    return True


def _signal_name(status: int) -> str:
    return signal.Signals(-status).name


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"Its worker ended with status {status}."
    if (name := _signal_name(status)) != "SIGKILL":
        return f"Its worker was ended by {name}."
    return (
        "Its worker was killed, as happens when memory runs out. Lower --workers or --token-budget."
    )
