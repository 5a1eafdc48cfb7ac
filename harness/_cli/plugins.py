"""`harness plugins list`, `new` and `check`."""

import json
import re
import textwrap
from collections import Counter
from dataclasses import fields
from pathlib import Path
from string import Template
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from .._contracts.errors import HarnessError, unknown
from .._contracts.injectors import Injector
from .._contracts.tasks import Shape, Task
from .._plugins.options import spell
from .._plugins.registry import Catalog, Registry, installed_plugins
from .arguments import AsJson, Plugins, text_table

app = Typer(no_args_is_help=True, help="List, start and check plugins.")


@app.command("list")
def list_plugins(plugin: Plugins = None, as_json: AsJson = False) -> None:
    """List injectors, retrievers, knowledge sources, tasks and formats."""
    registry = installed_plugins(plugin)
    listing = {
        kind: [_describe(catalog, name) for name in catalog]
        for kind, catalog in vars(registry).items()
        if isinstance(catalog, Catalog)
    }
    if as_json:
        print(json.dumps(listing, indent=1, default=str))
        return
    for kind, plugins in listing.items():
        rows = [[item["name"], item["origin"], _details(item)] for item in plugins]
        print(text_table([kind.capitalize(), "From", ""], rows), end="\n\n")


@app.command()
def new(
    kind: Annotated[str, Argument(metavar="injector|retriever|task")],
    name: Annotated[str, Argument(metavar="NAME")],
    folder: Annotated[
        Path | None, Option("--dir", metavar="DIR", help="The package's folder.  [default: NAME]")
    ] = None,
) -> None:
    """Write a small working package, with its entry point and a test."""
    folder = folder or Path(name)
    files = scaffold(kind, name, folder, installed_plugins())
    rows = {"injector": name, "retriever": f"ok --retrievers {name}", "task": f"none --task {name}"}
    print(*(f"Wrote {file}" for file in files), sep="\n")
    print(
        "\nNext:",
        f"pip install -e {folder if folder.is_absolute() else f'./{folder}'}",
        f"harness plugins check {name}",
        f"harness compare --injectors {rows[kind]}",
        sep="\n  ",
    )


@app.command()
def check(
    name: Annotated[str, Argument(metavar="NAME", help="An injector, a retriever or a task.")],
    plugin: Plugins = None,
) -> None:
    """Check that a plugin keeps its contract, on a tiny random encoder and a decoder."""
    from unittest import SkipTest

    from .._checks.suite import checks_in

    tally = Counter[str]()
    for item in checks_in(installed_plugins(plugin), name):
        outcome, remark = "pass", ""
        try:
            item()
        except (AssertionError, SkipTest) as error:
            outcome, remark = "skip" if isinstance(error, SkipTest) else "FAIL", str(error)
        tally[outcome] += 1
        print(f"{outcome}  {item}", flush=True)
        for line in textwrap.wrap(remark, 90):
            print(f"      {line}")
    print(f"\n{tally['pass']} passed, {tally['FAIL']} failed, {tally['skip']} skipped.")
    if set(tally) == {"skip"}:
        print("Nothing was checked.")
    raise Exit(1 if tally["FAIL"] else 0)


def _describe(catalog: Catalog[Any], name: str) -> dict[str, Any]:
    described: dict[str, Any] = {"name": name, "origin": catalog.origins[name]}
    try:
        plugin = catalog[name]
    except HarnessError as error:
        return described | {"summary": str(error)}
    if not isinstance(plugin, type):
        shapes = {"shapes": [plugin.shape]} if isinstance(plugin, Task) else {}
        return described | {"summary": plugin.title} | shapes
    described["summary"] = (plugin.__doc__ or "").strip().partition("\n")[0]
    described["options"] = {field.name: field.default for field in fields(plugin)}
    if issubclass(plugin, Injector):
        described["shapes"] = [shape for shape in Shape if shape in plugin.shapes]
    return described


def _details(plugin: dict[str, Any]) -> str:
    shapes = ", ".join(plugin.get("shapes", ()))
    options = [f"  {name}={spell(value)}" for name, value in plugin.get("options", {}).items()]
    if "options" not in plugin:
        return f"{plugin['summary']} ({shapes})" if shapes else plugin["summary"]
    return "\n".join([plugin["summary"], *([f"  for {shapes}"] if shapes else []), *options])


_TEMPLATES = Path(__file__).with_name("templates")


def scaffold(kind: str, name: str, folder: Path, registry: Registry) -> list[Path]:
    if kind not in registry.checkable:
        raise unknown("kind of plugin", kind, registry.checkable)
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name):
        raise HarnessError(
            f"{name!r} cannot name a plugin. Use lower-case letters and digits, with - or _ "
            "between words, and begin with a letter."
        )
    if name in (catalog := registry.checkable[kind]):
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
