"""Writes a small working package for a new plugin."""

import re
from pathlib import Path
from string import Template

from .._contracts.errors import HarnessError, unknown
from .registry import Registry

_TEMPLATES = Path(__file__).with_name("templates")


def scaffold(kind: str, name: str, folder: Path, registry: Registry) -> list[Path]:
    if kind not in registry.checkable:
        raise unknown("kind of plugin", kind, registry.checkable)
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name):
        raise HarnessError(
            f"{name!r} cannot name a plugin. Use lower-case letters and digits, with - or _ "
            "between words, and begin with a letter."
        )
    if (catalog := registry.checkable[kind]).is_taken(name):
        raise HarnessError(f"{catalog.origins[name]} has the {kind} {name!r}. Choose another name.")
    words = re.split("[-_]", name)
    module = "_".join([*words, kind])
    values = {"name": name, "module": module, "Name": "".join(map(str.title, [*words, kind]))}
    templates = {"pyproject.toml": "pyproject", f"{module}/__init__.py": kind}
    templates |= {f"{module}/model.py": "model"} if kind == "injector" else {}
    templates[f"tests/test_{module}.py"] = "test"
    if clash := next((folder / file for file in templates if (folder / file).exists()), None):
        raise HarnessError(f"{clash} exists, and is left as it is. Choose another --dir.")
    try:
        for file, template in templates.items():
            text = Template((_TEMPLATES / f"{template}.txt").read_text("utf-8")).substitute(values)
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(text, "utf-8")
    except OSError as error:
        raise HarnessError(
            f"Cannot write to {folder}: {error.strerror}. Give another --dir."
        ) from error
    return [folder / file for file in templates]
