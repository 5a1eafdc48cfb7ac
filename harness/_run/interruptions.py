"""What can stop a run from outside: a signal, or other runs that fill its GPU."""

import re
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any


class Terminated(KeyboardInterrupt):
    """A signal asked for an end. Like Ctrl-C, it fails no run."""


@contextmanager
def handling(numbers: list[int], handler: Callable[[int, FrameType | None], Any]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # No signal reaches it.
        numbers = []
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, theirs in earlier.items():
            signal.signal(number, theirs)


def terminate(*_: object) -> None:
    raise Terminated


@contextmanager
def postponed() -> Iterator[list[int]]:
    """Yield a list of the signals that have come, and act on the first when the block ends."""
    numbers: list[int] = [signal.SIGTERM]
    # submitit listens for this one, which Slurm sends before a time limit, to requeue the job.
    if hasattr(signal, "SIGUSR2") and callable(signal.getsignal(signal.SIGUSR2)):
        numbers.append(signal.SIGUSR2)
    received: list[int] = []
    with handling(numbers, lambda number, _: received.append(number)):
        yield received
    if received:
        signal.raise_signal(received[0])
        raise Terminated  # Its handler ignored it, but the block has stopped short.


# CUDA, cuBLAS and cuDNN each have their own words. The last is from a GPU in exclusive mode.
_NO_ROOM = re.compile(
    r"out of memory|_ALLOC(ATION)?_FAILED|_STATUS_NOT_INITIALIZED|busy or unavailable"
)


class CrowdedError(BaseException):
    """The run should be tried again with fewer others. No handler of failures catches this."""


@dataclass(frozen=True)
class Sharing:
    runs: int = 1
    """How many runs were on the GPU when this one started, with itself."""
    room: int = 1
    """How many runs like it were thought to fit."""

    def raise_if_crowded(self, error: BaseException | None) -> None:
        """Raise CrowdedError, if other processes on the GPU may be the cause of `error`."""
        while error and self.room > 1:
            if _NO_ROOM.search(str(error)):
                raise CrowdedError from error
            error = error.__cause__

    @property
    def record(self) -> dict[str, int]:
        """What is stored beside the run's times."""
        return {"runs_on_gpu": self.runs} if self.runs > 1 else {}
