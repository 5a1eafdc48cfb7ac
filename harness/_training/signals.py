"""Being told to stop, as by `kill`, a time limit or pre-emption."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
