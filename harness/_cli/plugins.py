"""`harness plugins list`, `new` and `check`."""

import json
import textwrap
from collections import Counter
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from .._contracts.errors import HarnessError
from .._contracts.injectors import Injector
from .._contracts.tasks import Shape, Task
from .._plugins.options import spell
from .._plugins.registry import Catalog, installed_plugins
from .arguments import AsJson, Plugins
from .tables import text_table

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
    from .._plugins.scaffold import scaffold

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

    from .._conformance.suite import checks_in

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
