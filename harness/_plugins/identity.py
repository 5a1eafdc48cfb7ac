"""What a configured plugin contributes to the fingerprint of a run."""

import inspect
from dataclasses import fields
from pathlib import Path
from typing import Any

from .._contracts.configurable import Configurable
from .._contracts.hashing import named_fields
from .._contracts.models import Model
from .files import WatchedFile, option_files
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
    files = {key: WatchedFile(path) for key, path in option_files(plugin).items()}
    source.watched += [file.verify for file in files.values()]

    def content(option: str, value: object) -> object:
        if isinstance(value, list | tuple):
            return [content(option, item) for item in value]
        if isinstance(value, Model):
            return value.digest
        if not (isinstance(value, str | Path) and (file := files.get((option, value)))):
            return value
        # A word such as "train" may be meant as a word, although a folder has that name too.
        may_be_word = isinstance(value, str) and not Path(value).suffix
        return [Path(value).name, file.digest] if may_be_word else file.digest

    return {
        "class": name,
        "source": source.digest,
        "options": {option: content(option, value) for option, value in options.items()},
        "depends_on": libraries,
    }
