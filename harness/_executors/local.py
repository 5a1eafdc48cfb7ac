"""Runs on this machine."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress

from .._runs.comparison import Comparison
from .._runs.units import Failures, Unit
from .briefing import Briefing
from .slots import share_machine, threads_per_run


def run_locally(comparison: Comparison) -> None:
    slots = share_machine(comparison)
    if slots.workers:
        briefing = Briefing.of(comparison.plan, slots.threads)
        gpus = slots.gpus[: slots.workers] or [""] * slots.workers
        _run_in_workers(comparison, [_Worker(briefing, gpu) for gpu in gpus])
        return
    with threads_per_run(slots.threads):
        for unit in (*comparison.stages, *comparison.trainings):
            if not comparison.is_blocked(unit):
                comparison.failures |= comparison.performer.perform(unit, comparison.jobs_of(unit))


class _Worker:
    """A process that starts when first needed, and again after it has died."""

    def __init__(self, briefing: Briefing, gpu: str) -> None:
        self._briefing, self._gpu = briefing, gpu
        self._process: subprocess.Popen[bytes] | None = None

    def give(self, unit: Unit) -> None:
        if self._process is None or self._process.poll() is not None:
            gpu = {"CUDA_VISIBLE_DEVICES": self._gpu} if self._gpu else {}
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env={**os.environ, **self._briefing.environment, **gpu},
            )
            self._send(_as_json(self._briefing))
        self._send(_as_json(unit))

    def answer(self) -> Failures | int:
        """Wait for the unit's failures, or for the exit status of a process that died."""
        assert self._process
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line.endswith(b"\n"):
            return self._process.wait()
        if (failures := dict(json.loads(line))) and self._gpu:
            # After a CUDA error, all that a process does on the GPU fails.
            self.dismiss(busy=False)
            self.join()
        return failures

    def dismiss(self, *, busy: bool) -> None:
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


def _as_json(value: Briefing | Unit) -> bytes:
    from pydantic import TypeAdapter

    return TypeAdapter(type(value)).dump_json(value)


def _run_in_workers(comparison: Comparison, workers: list[_Worker]) -> None:
    waiting, idle = [*comparison.stages, *comparison.trainings], workers[::-1]
    busy: dict[Future[Failures | int], tuple[_Worker, Unit]] = {}
    threads = ThreadPoolExecutor(len(workers))
    try:
        while waiting or busy:
            unfinished = {unit.key for unit in (*waiting, *(unit for _, unit in busy.values()))}
            for unit in [unit for unit in waiting if unit.after not in unfinished][: len(idle)]:
                waiting.remove(unit)
                if not comparison.is_blocked(unit):
                    (worker := idle.pop()).give(unit)
                    busy[threads.submit(worker.answer)] = worker, unit
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                worker, unit = busy.pop(future)
                idle.append(worker)
                if isinstance(answer := future.result(), int):
                    comparison.progress.say(f"{unit.title} failed. {_obituary(answer)}")
                    answer = unit.failing(_obituary(answer))
                comparison.failures |= answer
    finally:
        for worker in workers:
            worker.dismiss(busy=worker not in idle)
        threads.shutdown()
        for worker in workers:
            worker.join()


def _obituary(status: int) -> str:
    if status >= 0:
        return f"Its worker ended with status {status}."
    if (name := signal.Signals(-status).name) != "SIGKILL":
        return f"Its worker was ended by {name}."
    return (
        "Its worker was killed, as happens when memory runs out. Lower --workers or --token-budget."
    )
