"""How long work tells whoever is watching."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import timedelta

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
    """Now and then a line on standard error."""

    def say(self, message: str) -> None:
        # In one write, since workers share the stream.
        print(f"{message}\n", end="", file=sys.stderr, flush=True)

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
