"""Runs a training loop in a process of its own, one step at a time.

Apart, no contender inherits another's allocator settings or memory.
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

Tick = Callable[[], None]
Loop = Callable[..., None]
"""Takes `tick` and then its own arguments. It calls `tick()` once ready, and after each step."""


class Stepped:
    def __init__(self, loop: Loop, *arguments: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, loop, arguments))
        self._process.start()
        theirs.close()
        self.peak_memory: int = self._pipe.recv()
        self.seconds: list[float] = []
        """Of each step so far."""

    def step(self) -> None:
        started = time.perf_counter()
        self._pipe.send(None)
        self.peak_memory = self._pipe.recv()
        self.seconds.append(time.perf_counter() - started)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.join()


def _serve(pipe: Connection, loop: Loop, arguments: tuple[Any, ...]) -> None:
    def tick() -> None:
        pipe.send(_peak_memory())
        pipe.recv()

    loop(tick, *arguments)


def _peak_memory() -> int:
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        torch.cuda.synchronize()
        return int(torch.cuda.max_memory_allocated())
    if sys.platform == "linux":
        # getrusage would include the peak of the parent, which a new process starts from.
        status = Path("/proc/self/status").read_text().splitlines()
        return next(1024 * int(line.split()[1]) for line in status if "VmHWM" in line)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
