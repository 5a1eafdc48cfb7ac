"""Does jobs on this machine: in this process, or in worker processes."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from .._run.status import Failures
from .jobs import Job, JobQueue
from .remote import WorkerConfig
from .slots import share_machine, threads_per_run

if TYPE_CHECKING:
    from .._run.runner import Runner


def run_locally(queue: JobQueue, runner: "Runner") -> None:
    slots = share_machine(queue.comparison)
    if slots.workers:
        config = WorkerConfig.of(queue.comparison.plan, slots.threads)
        gpus = slots.gpus[: slots.workers] or [""] * slots.workers
        _run_in_workers(queue, [_WorkerProcess(config, gpu) for gpu in gpus])
        return
    with threads_per_run(slots.threads):
        for job in queue.jobs:
            if not queue.fail_if_blocked(job):
                queue.failures |= job.execute(runner, queue.runs_of(job))


class _WorkerProcess:
    """A process that starts when first needed, and again after it has died."""

    def __init__(self, config: WorkerConfig, gpu: str) -> None:
        self._config, self._gpu = config, gpu
        self._process: subprocess.Popen[bytes] | None = None

    def submit(self, job: Job) -> None:
        if self._process is None or self._process.poll() is not None:
            gpu = {"CUDA_VISIBLE_DEVICES": self._gpu} if self._gpu else {}
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, **self._config.environment, **gpu},
            )
            self._send(_as_json(self._config))
        self._send(_as_json(job))

    def answer(self) -> Failures | int:
        """Wait for the job's failures, or for the exit status of a process that died."""
        assert self._process
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line.endswith(b"\n"):
            return self._process.wait()
        if (failures := dict(json.loads(line))) and self._gpu:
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


def _run_in_workers(queue: JobQueue, workers: list[_WorkerProcess]) -> None:
    waiting, idle = list(queue.jobs), workers[::-1]
    busy: dict[Future[Failures | int], tuple[_WorkerProcess, Job]] = {}
    threads = ThreadPoolExecutor(len(workers))
    try:
        while waiting or busy:
            unfinished = {job.key for job in (*waiting, *(job for _, job in busy.values()))}
            for job in [job for job in waiting if job.after not in unfinished][: len(idle)]:
                waiting.remove(job)
                if not queue.fail_if_blocked(job):
                    (worker := idle.pop()).submit(job)
                    busy[threads.submit(worker.answer)] = worker, job
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                worker, job = busy.pop(future)
                idle.append(worker)
                if isinstance(answer := future.result(), int):
                    queue.comparison.progress.say(f"{job.title} failed. {_describe_exit(answer)}")
                    answer = job.failing(_describe_exit(answer))
                queue.failures |= answer
    finally:
        for worker in workers:
            worker.stop(busy=worker not in idle)
        threads.shutdown()
        for worker in workers:
            worker.join()


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"Its worker ended with status {status}."
    if (name := signal.Signals(-status).name) != "SIGKILL":
        return f"Its worker was ended by {name}."
    return (
        "Its worker was killed, as happens when memory runs out. Lower --workers or --token-budget."
    )
