"""Assembles the commands, and turns the user's mistakes into one message and status 2."""

import io
import sys
from typing import Annotated

import typer

from .._errors import HarnessError
from . import analyze, compare, data, plugins, predict, retrieve

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(compare.compare)
app.command()(retrieve.retrieve)
app.command()(predict.predict)
app.command()(predict.explain)
app.add_typer(analyze.app, name="analyze")
app.add_typer(data.app, name="data")
app.add_typer(plugins.app, name="plugins")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"knowledge-harness {version('knowledge-harness')}")
        raise typer.Exit


@app.callback()
def _harness(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Does this way of injecting knowledge into a language model help, and at what cost?"""


def main(arguments: list[str] | None = None) -> None:
    # A terminal that cannot show "±" must not cost the table.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="harness")
    except HarnessError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
