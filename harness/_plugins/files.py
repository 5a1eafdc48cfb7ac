"""The files and folders that a plugin's options name. They count by their content."""

import inspect
import os
import re
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from .._contracts.configurable import Configurable
from .._contracts.errors import HarnessError
from .._contracts.hashing import digest, digest_files
from .source import is_ours


def option_files(plugin: Configurable) -> dict[tuple[str, object], Path]:
    """By the option's name and its value, or the item of its tuple, that names each."""
    cls, found = type(plugin), {}
    hints = get_type_hints(cls)
    outside = [base for base in cls.__mro__ if not is_ours(base.__module__)]
    theirs = {name for base in outside for name in inspect.get_annotations(base)}
    for field in fields(plugin):
        value = getattr(plugin, field.name)
        for item in value if isinstance(value, list | tuple) else [value]:
            # No built-in opens a bare word, so `site=cls` is not a folder that is called so.
            is_word = isinstance(item, str) and os.sep not in item and field.name not in theirs
            if not (is_word or _is_choice(item, hints[field.name])) and (path := as_path(item)):
                found[field.name, item] = path
    return found


def as_path(value: object) -> Path | None:
    """Text without a letter or a digit, such as "/" or ".", is taken for punctuation."""
    if isinstance(value, str) and re.search(r"\w", value):
        # Unlike pathlib, os.path does not raise on a text that is too long to be a name.
        name = os.path.expanduser(value)  # noqa: PTH111
        return Path(name) if os.path.isfile(name) or os.path.isdir(name) else None  # noqa: PTH112, PTH113
    return value if isinstance(value, Path) else None


def _is_choice(value: object, hint: Any) -> bool:
    if get_origin(hint) is Literal:
        return value in get_args(hint)
    return any(_is_choice(value, part) for part in get_args(hint))


def digest_path(path: Path) -> str:
    """A folder counts by the names and contents of its files, other than hidden ones."""
    try:
        if not path.is_dir():
            return digest_files([path])
        names = sorted(_names(path))
        return digest([names, digest_files(path / name for name in names)])
    except OSError as error:
        raise HarnessError(
            f"A plugin's option names {path}, but {error.filename} cannot be read "
            f"({error.strerror}). Correct the path."
        ) from error


def _names(folder: Path) -> Iterator[str]:
    for parent, _, files in os.walk(folder, followlinks=True):
        for file in (Path(parent, name) for name in files):
            name = file.relative_to(folder).as_posix()
            if "/." not in f"/{name}" and not (file.is_fifo() or file.is_socket()):
                yield name


class WatchedFile:
    """Notices an edit after the fingerprint was made, without reading the content each time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamps = self._stamp()
        self.digest = digest_path(path)

    def verify(self) -> None:
        if self._stamp() != self._stamps and digest_path(self._path) != self.digest:
            raise HarnessError(
                f"{self._path}, which a plugin's option names, changed while the comparison ran, "
                "so one version's results would pass for another's. Run the command again. If the "
                "plugin itself writes there, make that option a ClassVar."
            )

    def _stamp(self) -> list[object]:
        paths = [self._path, *(self._path / name for name in _names(self._path))]
        stats = (path.stat() for path in paths if path.exists())
        return [(stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in stats]
