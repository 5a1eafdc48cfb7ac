"""Reports the progress of long work on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta

from ._contracts.errors import printable

_SECONDS_BETWEEN_LINES = 15


class Progress:
    """Reports nothing."""

    @contextmanager
    def track(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        """Yield a function to call after each of `total` steps."""
        yield lambda: None

    def say(self, message: str) -> None:
        """Report something that has happened."""


class LoggedProgress(Progress):
    """Writes a line to standard error every few seconds."""

    def say(self, message: str) -> None:
        # In one write, since workers share the stream.
        print(f"{printable(message)}\n", end="", file=sys.stderr, flush=True)

    @contextmanager
    def track(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        started = time.monotonic()
        with self._show(title, total) as advance:
            yield advance
        self.say(f"{title}: done in {clock(time.monotonic() - started)}")

    def _show(self, title: str, total: int) -> AbstractContextManager[Callable[[], None]]:
        return self._lines(title, total)

    @contextmanager
    def _lines(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        started = last_line = time.monotonic()
        done = 0

        def advance() -> None:
            nonlocal done, last_line
            done, now = done + 1, time.monotonic()
            if now - last_line > _SECONDS_BETWEEN_LINES and done < total:
                last_line = now
                left = (now - started) / done * (total - done)
                self.say(f"{title}: {done}/{total}, {clock(left)} left")

        yield advance


class ConsoleProgress(LoggedProgress):
    """Progress bars on a terminal, and lines of text in a log."""

    def _show(self, title: str, total: int) -> AbstractContextManager[Callable[[], None]]:
        return self._bar(title, total) if sys.stderr.isatty() else super()._show(title, total)

    @contextmanager
    def _bar(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        from rich import console, progress

        with progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            "left",
            console=console.Console(stderr=True),
            refresh_per_second=2,
            redirect_stdout=False,
            transient=True,
        ) as bars:
            bar = bars.add_task(printable(title), total=total)
            yield lambda: bars.advance(bar)


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
