"""Arguments that several commands take."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from .._errors import HarnessError
from .._plugins.registry import Registry

DataDir = Annotated[
    Path | None,
    Option(metavar="DIR", help="Holds a folder per data set.  [default: $HARNESS_DATA]"),
]
Knowledge = Annotated[
    str | None, Option(metavar="NAME", help="Knowledge source.  [default: the task's own]")
]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="PLUGIN.OPTION=VALUE", help="Set an option. May be repeated."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def names(flag: str, values: list[str]) -> list[str]:
    """A flag's comma-separated names, from each time that it was given."""
    found = [name.strip() for value in values for name in value.split(",") if name.strip()]
    if not found:
        raise HarnessError(f"{flag} is empty. Give it one name or more, separated by commas.")
    return list(dict.fromkeys(found))


def installed_plugins() -> Registry:
    registry = Registry.discover()
    for origin, reason in registry.broken.items():
        print(f"warning: the plugin {origin} failed to import: {reason}", file=sys.stderr)
    return registry
