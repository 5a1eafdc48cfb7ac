"""What to say when a file can be read in several ways: the lines of task.toml that settle it."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..._contracts.errors import HarnessError
from .spec import FILE


class UnsettledError(HarnessError):
    """The data does not say how to read it. `own_task` adds where the lines are to be saved."""

    def __init__(self, cause: str, lines: Sequence[str]) -> None:
        super().__init__(cause)
        self.cause, self.lines = cause, lines

    def explained(self, folder: Path | None, hub: str | None) -> HarnessError:
        lines = list(self.lines)
        if folder is None:
            where = f"Save this as {FILE} in a new folder, and give that folder as --task."
            lines.insert(0, setting("hub", hub))
        elif (folder / FILE).is_file():
            where = f"Add this at the top of {folder / FILE}."
        else:
            where = f"Save this as {folder / FILE}."
        if any(line.startswith("#") for line in lines):
            where += " Remove the # before each setting that is right for your data."
        return HarnessError("\n".join([self.cause, where, "", *lines]))


def setting(key: str, value: object) -> str:
    """A line that is sure to be right."""
    return f"{key} = {_toml(value)}"


def option(key: str, value: object, meaning: str = "") -> str:
    """A line that may be right. It is a comment, so that pasting it chooses nothing."""
    return f"# {setting(key, value)}{f'  # {meaning}' if meaning else ''}"


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(setting(key, item) for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
