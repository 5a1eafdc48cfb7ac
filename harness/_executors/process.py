"""A worker process, as the command that started it sees it."""

import json
import os
import subprocess
import sys
from contextlib import suppress

from pydantic import TypeAdapter

from .._run.status import Failures
from .jobs import Job
from .remote import WorkerConfig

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
                [sys.executable, "-P", "-m", f"{__package__}.worker"],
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
