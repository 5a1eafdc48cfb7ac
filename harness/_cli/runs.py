"""`harness runs`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, confirm

from .._contracts.errors import HarnessError
from .._contracts.results import count
from .._progress import LoggedProgress, Progress
from .._results.folder import Folder
from .._results.store import ResultStore
from .._storage import DEFAULT_OUT
from .arguments import text_table

app = Typer(help="List the runs that a folder holds, or delete old ones.", no_args_is_help=True)

Out = Annotated[Path, Argument(metavar="[DIR]", help="The --out folder of `harness compare`.")]

_HEADER = ["Row", "Task", "Runs", "State"]


@app.command("list")
def list_runs(folder: Out = DEFAULT_OUT) -> None:
    """Each stored cell, and whether `harness report --all` shows it."""
    _require_runs(folder)
    found = Folder(folder, LoggedProgress())
    states = [(each, "current") for each in found.shown]
    states += [(each.experiment, f"{each.state}: {each.reason}") for each in found.excluded]
    rows = [[e.cell.row, e.cell.task, len(e.runs), state] for e, state in states]
    print(text_table(_HEADER, rows))


@app.command()
def prune(
    folder: Out = DEFAULT_OUT,
    apart: Annotated[
        bool, Option("--apart", help="Also delete the runs that have other settings.")
    ] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Delete without asking.")] = False,
) -> None:
    """List the superseded runs, and delete them if you agree. Kept models stay."""
    _require_runs(folder)
    states = ("superseded", "apart") if apart else ("superseded",)
    store = ResultStore(folder, Progress())
    try:
        with store.unused():
            found = Folder(folder, LoggedProgress())
        chosen = found.deletable(states)
        runs = {run for _, own in chosen for run in own}
        if chosen:
            cells = [(e.experiment.cell, len(own), f"{e.state}: {e.reason}") for e, own in chosen]
            print(text_table(_HEADER, [[cell.row, cell.task, *rest] for cell, *rest in cells]))
            if not yes:
                _ask(f"Delete {count(len(runs), 'run')}?")
            # A command may have begun to use some of them while the question was open.
            with store.unused():
                again = Folder(folder, Progress())
                runs &= {run for _, own in again.deletable(states) for run in own}
                again.delete(runs)
    except OSError as error:
        raise HarnessError(f"Cannot change {error.filename}: {error.strerror}.") from error
    print(f"Removed {count(len(runs), 'run')} from {folder}.")
    if not apart and (left := len(found.deletable(("superseded", "apart"))) - len(chosen)):
        print(f"It keeps {count(left, 'cell')} with other settings, which --apart would remove.")


def _ask(question: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise HarnessError(
            "Nothing was deleted, since there is no terminal to ask on. To delete the runs that "
            "are listed, add --yes."
        )
    confirm(question, abort=True, err=True)


def _require_runs(folder: Path) -> None:
    if not (folder / "runs").is_dir():
        raise HarnessError(f"{folder} holds no runs. Give the --out folder of a `harness compare`.")
