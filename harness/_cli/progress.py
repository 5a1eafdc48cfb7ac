"""Progress on standard error: bars on a terminal, and now and then a line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta

from .._progress import Progress

_SECONDS_BETWEEN_LINES = 15


class ConsoleProgress(Progress):
    def say(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    @contextmanager
    def track(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        started = time.monotonic()
        display: Callable[[str, int], AbstractContextManager[Callable[[], None]]]
        display = self._bar if sys.stderr.isatty() else self._lines
        with display(title, total) as advance:
            yield advance
        self.say(f"{title}: done in {clock(time.monotonic() - started)}")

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
            bar = bars.add_task(title, total=total)
            yield lambda: bars.advance(bar)

    @contextmanager
    def _lines(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        started = spoke = time.monotonic()
        done = 0

        def advance() -> None:
            nonlocal done, spoke
            done, now = done + 1, time.monotonic()
            if now - spoke > _SECONDS_BETWEEN_LINES and done < total:
                spoke = now
                left = (now - started) / done * (total - done)
                self.say(f"{title}: {done}/{total}, {clock(left)} left")

        yield advance


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
