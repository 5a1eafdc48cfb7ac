"""Warnings that travel with a result, and are printed under its table."""

from dataclasses import dataclass

PREFIX = "WARNING: "
"""How a warning begins where it stands among a cell's plain notes."""


@dataclass(frozen=True)
class Caveat:
    """A warning that a reader must see before quoting a score. It marks the cell on the table.

    An injector gives one with `context.warn(...)`, a reader of data by yielding one, and a task
    in its `caveats`.
    """

    text: str
    kind: str = "other"
    """For programs that filter warnings. docs/statistics.md lists the kinds that the core gives."""

    def __str__(self) -> str:
        return PREFIX + self.text
