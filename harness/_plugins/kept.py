"""A plugin in a kept model: its options as text, and a copy of each file that they name."""

import json
import shutil
from dataclasses import fields
from pathlib import Path

from .._contracts.configurable import Configurable
from .._contracts.hashing import digest
from .._contracts.models import Model
from .._store.models import KeptPlugin
from .files import as_path, digest_path, option_files
from .options import Configured, Plugin, Written, configure, spell
from .registry import Catalog

_FILES = "files"


def keep_plugin(configured: Configured[Configurable], folder: Path) -> KeptPlugin:
    files, options = option_files(configured.plugin), {}
    with_files = list(dict.fromkeys(option for option, _ in files))

    def kept(option: str, value: object, number: str = "") -> str:
        if isinstance(value, Model) and (model := Path(str(value)).expanduser()).is_dir():
            return str(model.resolve())
        if not (isinstance(value, str | Path) and (path := files.get((option, value)))):
            return spell(value)
        name = "folder" if path.name in ("", "..") else path.name
        copy = folder / _FILES / configured.name / option / number / name
        copy.parent.mkdir(parents=True)
        shutil.copytree(path, copy) if path.is_dir() else shutil.copyfile(path, copy)
        return copy.relative_to(folder).as_posix()

    for option in (field.name for field in fields(configured.plugin)):
        value = getattr(configured.plugin, option)
        if isinstance(value, list | tuple) and option in with_files:
            # As JSON, since a file's name may have the signs that part a typed list.
            options[option] = json.dumps([kept(option, v, str(n)) for n, v in enumerate(value)])
        else:
            options[option] = kept(option, value)
    return KeptPlugin(
        name=configured.name, options=options, files=with_files, digest=digest(configured.identity)
    )


def restore_plugin(
    catalog: Catalog[type[Plugin]], kept: KeptPlugin, folder: Path
) -> Configured[Plugin]:
    def located(item: str) -> str:
        if not item.startswith(f"{_FILES}/{kept.name}/"):
            return item
        copy = folder / item
        # It may have been meant as a word, so it stays one as long as it names the same content.
        word = None if copy.suffix else as_path(copy.name)
        return copy.name if word and digest_path(word) == digest_path(copy) else str(copy)

    options: dict[str, Written] = dict(kept.options)
    for option in kept.files:
        text = kept.options[option]
        options[option] = [*map(located, json.loads(text))] if text[:1] == "[" else located(text)
    return configure(catalog, kept.name, {kept.name: options})
