"""Progress on standard error: bars on a terminal, and lines in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from .._progress import LoggedProgress


class ConsoleProgress(LoggedProgress):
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
            bar = bars.add_task(title, total=total)
            yield lambda: bars.advance(bar)
