"""How long work tells whoever is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Reports nothing. The command line overrides it with bars."""

    @contextmanager
    def track(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        """Yield a function to call after each of `total` steps."""
        yield lambda: None

    def say(self, message: str) -> None:
        """Report something that has happened."""
