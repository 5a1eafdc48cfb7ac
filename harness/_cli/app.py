"""Assembles the commands, and turns the user's mistakes into one message and status 2."""

import io
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Annotated, Any, TextIO

import typer

from .._contracts.errors import HarnessError, printable
from .._plugins.registry import installed_plugins
from . import analyze, cache, compare, data, plugins, predict, retrieve, runs

_COMMANDS: dict[str, Callable[..., None]] = {
    "compare": compare.compare,
    "retrieve": retrieve.retrieve,
    "predict": predict.predict,
    "explain": predict.explain,
    "export": predict.export,
}
_GROUPS = {
    "analyze": analyze.app,
    "cache": cache.app,
    "data": data.app,
    "plugins": plugins.app,
    "runs": runs.app,
}


def _assemble(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
        callback=_harness,
    )
    commands, core = _COMMANDS, {*_COMMANDS, *_GROUPS}
    if core.isdisjoint(arguments[:1]):  # The core's commands load the plugins themselves.
        commands = commands | installed_plugins().commands(core)
    for name, command in commands.items():
        app.command(name)(command)
    for name, group in _GROUPS.items():
        app.add_typer(group, name=name)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"knowledge-harness {version('knowledge-harness')}")
        raise typer.Exit


def _harness(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Does this way of injecting knowledge into a language model help, and at what cost?"""


class _PrintableOutput:
    """Standard output, on which no command can pass on a control character from a user's text."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._stream.write(printable(text))
        return len(text)

    def isatty(self) -> bool:
        return False  # Or a library would add colours, and they would be spelt out.


def main(arguments: list[str] | None = None) -> None:
    # A terminal that cannot show "±" must not cost the table.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = sys.argv[1:] if arguments is None else arguments
        with redirect_stdout(_PrintableOutput(sys.stdout)):
            _assemble(arguments)(arguments, prog_name="harness")
    except HarnessError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
