"""What a configured plugin contributes to the fingerprint of a run."""

import inspect
import os
from dataclasses import fields
from pathlib import Path
from typing import Any

from .._contracts.configurable import Configurable
from .._contracts.errors import HarnessError
from .._contracts.hashing import digest, digest_files, named_fields
from .._contracts.models import Model
from .first_release import PLUGINS, RETRIEVING_OPTIONS
from .source import Source, is_ours


def plugin_identity(plugin: Configurable, source: Source) -> dict[str, Any]:
    """Everything about the plugin that can change a result. It holds no path."""
    cls = type(plugin)
    name, libraries = cls.__qualname__, dict(plugin.depends_on())
    if is_ours(cls.__module__) and cls.results_version:
        name = PLUGINS[cls.results_version].class_name if cls.results_version in PLUGINS else ""

    # An option that a later release adds counts only when it is not at its default.
    always = set(RETRIEVING_OPTIONS)
    for base in cls.__mro__:
        if not is_ours(base.__module__):
            always.update(inspect.get_annotations(base))
        elif released := PLUGINS.get(vars(base).get("results_version") or ""):
            always.update(released.options.split())
            for library, versions in released.libraries.items():
                if libraries.get(library) in versions:
                    del libraries[library]
    options = named_fields(plugin, [field.name for field in fields(cls) if field.name in always])
    return {
        "class": name,
        "source": source.digest,
        "options": {option: _content(value) for option, value in options.items()},
        "depends_on": libraries,
    }


def _content(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_content(item) for item in value]
    if isinstance(value, Model):
        return value.digest
    return _digest_path(path) if (path := as_file(value)) else value


def _digest_path(path: Path) -> str:
    """A folder counts by the names and contents of its files, other than hidden ones."""
    try:
        if not path.is_dir():
            return digest_files([path])
        names = sorted(
            (Path(folder) / name).relative_to(path).as_posix()
            for folder, _, files in os.walk(path, followlinks=True)
            for name in files
        )
        names = [name for name in names if "/." not in f"/{name}"]
        return digest([names, digest_files(path / name for name in names)])
    except OSError as error:
        raise HarnessError(
            f"A plugin's option names {path}, but {error.filename} cannot be read "
            f"({error.strerror}). Correct the path."
        ) from error


def as_file(value: object) -> Path | None:
    """A string counts as a file only with a separator in it, so that a mere name never does."""
    if isinstance(value, str) and os.sep in value and Path(value).expanduser().is_file():
        return Path(value).expanduser()
    return value if isinstance(value, Path) else None
