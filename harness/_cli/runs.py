"""`harness runs`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from .._contracts.errors import HarnessError
from .._progress import LoggedProgress
from .._store.files import DEFAULT_OUT

if TYPE_CHECKING:
    from .._results.survey import Survey

app = Typer(help="List the runs that a folder holds, or remove old ones.", no_args_is_help=True)

Folder = Annotated[Path, Argument(metavar="[DIR]", help="The --out folder of `harness compare`.")]


@app.command("list")
def list_runs(folder: Folder = DEFAULT_OUT) -> None:
    """Each stored cell, and whether `harness report --all` shows it."""
    from tabulate import tabulate

    found = _survey(folder)
    states = [(each, "current") for each in found.shown if each.runs]
    states += [
        (each.experiment, f"{'superseded' if each.superseded else 'apart'}: {each.reason}")
        for each in found.apart
    ]
    rows = [[each.cell.row, each.cell.task, len(each.runs), state] for each, state in states]
    print(tabulate(rows, ["Row", "Task", "Runs", "State"], disable_numparse=True))


@app.command()
def prune(
    folder: Folder = DEFAULT_OUT,
    apart: Annotated[
        bool, Option("--apart", help="Also remove the runs that have other settings.")
    ] = False,
) -> None:
    """Delete the superseded runs. Kept models stay. Do not run it beside a comparison."""
    from .._plan.wording import count
    from .._results.pruning import prune

    found = _survey(folder)
    chosen = [each for each in found.apart if apart or each.superseded]
    try:
        print(f"Removed {count(prune(folder, found, chosen), 'run')} from {folder}.")
    except OSError as error:
        raise HarnessError(f"Cannot delete {error.filename}: {error.strerror}.") from error
    if left := len(found.apart) - len(chosen):
        print(f"It keeps {count(left, 'cell')} with other settings, which --apart would remove.")


def _survey(folder: Path) -> "Survey":
    from .._results.survey import survey

    if not (folder / "runs").is_dir():
        raise HarnessError(f"{folder} holds no runs. Give the --out folder of a `harness compare`.")
    return survey(folder, LoggedProgress())
