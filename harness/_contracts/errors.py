"""Errors and warnings for the user, and how a message quotes the user's text."""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

# All but tab and line feed, with the marks that reorder text, and halves of characters.
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With each control character spelt out, as in `\\x1b`, so that no terminal obeys it."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


class HarnessError(Exception):
    """Bad usage or input. The message names the cause and the fix, and prints as it is."""

    def __str__(self) -> str:
        return printable(super().__str__())


class MissingInputError(HarnessError):
    """Data or a model is not on this machine, which a dry run reports and survives."""


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


def unknown(kind: str, name: str, known: Iterable[str]) -> HarnessError:
    """The error for a mistyped name, with the nearest one."""
    names = sorted(known)
    nearest = get_close_matches(name.lower(), names, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    choices = f"Choose from: {', '.join(names)}." if names else "There are none."
    return HarnessError(f"Unknown {kind} {name!r}.{hint} {choices}")


def unreadable(path: Path, error: BaseException) -> HarnessError:
    return HarnessError(
        f"Cannot read {path} ({summarise(error)}). Replace it with a complete, readable copy."
    )


def check_format(path: Path, found: int, known: int) -> None:
    """Refuse a stored file that a later release wrote."""
    if found > known:
        raise HarnessError(f"{path} is from a newer knowledge-harness. Upgrade this one.")


def summarise(error: BaseException) -> str:
    """One line that says what went wrong."""
    if isinstance(error, HarnessError):
        return " ".join(str(error).split())
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {printable(first_line)}".removesuffix(": ")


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
