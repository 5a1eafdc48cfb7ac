"""`harness plugins list`."""

import json
from dataclasses import fields
from typing import Any

from typer import Typer

from .._contracts.injectors import Injector
from .._contracts.tasks import Shape, Task
from .._errors import HarnessError
from .._plugins.options import spell
from .._plugins.registry import Catalog
from .arguments import AsJson, installed_plugins

app = Typer(no_args_is_help=True, help="See what is installed.")


@app.command("list")
def list_plugins(as_json: AsJson = False) -> None:
    """List injectors, retrievers, knowledge sources, tasks and formats."""
    registry = installed_plugins()
    listing = {
        kind: [_describe(catalog, name) for name in catalog]
        for kind, catalog in vars(registry).items()
        if isinstance(catalog, Catalog)
    }
    if as_json:
        print(json.dumps(listing, indent=1, default=str))
        return
    from tabulate import tabulate

    for kind, plugins in listing.items():
        rows = [[plugin["name"], plugin["origin"], _details(plugin)] for plugin in plugins]
        print(tabulate(rows, [kind.capitalize(), "From", ""], disable_numparse=True), end="\n\n")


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
