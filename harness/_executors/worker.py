"""A worker process. It reads its config and then jobs, and answers each with a line of JSON.

The answer is the job's failures, or null if it found no memory on a GPU that it shares.
"""

import json
import os
import signal
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue

from pydantic import TypeAdapter

from .._training.sharing import CrowdedError
from .jobs import Job
from .remote import Worker, WorkerConfig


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
    while line := lines.get().strip():
        failures = None
        with suppress(CrowdedError):
            failures = worker.execute(TypeAdapter(Job).validate_json(line))
        sys.stdout.flush()
        print(json.dumps(failures), file=answers, flush=True)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        serve()
