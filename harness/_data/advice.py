"""What to say when a file can be read in several ways: the lines of TOML that settle it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from .._contracts.errors import HarnessError


class UnsettledError(HarnessError):
    """The data does not say how to read it. `advising` adds the lines and where to save them."""

    def __init__(self, cause: str, lines: Sequence[str] = ()) -> None:
        super().__init__(cause)
        self.lines = lines


@contextmanager
def advising(toml: Path | None, new: str, *first: str) -> Iterator[None]:
    """Unless `toml` exists, `new` says where to save the lines, which then begin with `first`."""
    try:
        yield
    except UnsettledError as error:
        where, lines = new, [*first, *error.lines]
        if toml and toml.is_file():
            where, lines = f"Add this at the top of {toml}.", list(error.lines)
        if any(line.startswith("#") for line in lines):
            where += " Remove the # before each setting that is right for your data."
        raise HarnessError("\n".join([str(error), where, "", *lines])) from error


def toml_for(path: Path) -> tuple[Path, str]:
    """The TOML file for a data file that is given by its path, and the advice to save it there."""
    toml = path.with_name(f"{path.name.partition('.')[0]}.toml")
    return toml, f"Save this as {toml}, and give that file in place of this one."


def setting(key: str, value: object) -> str:
    """A line that is sure to be right."""
    if isinstance(value, Mapping):
        return f"{key} = {{ {', '.join(setting(*item) for item in value.items())} }}"
    return f"{key} = {json.dumps(value, ensure_ascii=False)}"


def option(key: str, value: object, meaning: str = "") -> str:
    """A line that may be right. It is a comment, so that pasting it chooses nothing."""
    return f"# {setting(key, value)}{f'  # {meaning}' if meaning else ''}"


def excerpt(value: object) -> str:
    text = " ".join(str(value).split())
    return f"{text[:50]!r}{'...' if len(text) > 50 else ''}"
