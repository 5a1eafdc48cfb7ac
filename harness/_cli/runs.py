"""`harness runs`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, confirm

from .._contracts.errors import HarnessError
from .._progress import LoggedProgress, Progress
from .._storage import DEFAULT_OUT
from .arguments import text_table

app = Typer(help="List the runs that a folder holds, or delete old ones.", no_args_is_help=True)

Folder = Annotated[Path, Argument(metavar="[DIR]", help="The --out folder of `harness compare`.")]

_HEADER = ["Row", "Task", "Runs", "State"]


@app.command("list")
def list_runs(folder: Folder = DEFAULT_OUT) -> None:
    """Each stored cell, and whether `harness report --all` shows it."""
    from .._results.survey import survey

    _require_runs(folder)
    found = survey(folder, LoggedProgress())
    states = [(each, "current") for each in found.shown]
    states += [(each.experiment, f"{each.state}: {each.reason}") for each in found.excluded]
    rows = [[e.cell.row, e.cell.task, len(e.runs), state] for e, state in states if e.runs]
    print(text_table(_HEADER, rows))


@app.command()
def prune(
    folder: Folder = DEFAULT_OUT,
    apart: Annotated[
        bool, Option("--apart", help="Also delete the runs that have other settings.")
    ] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Delete without asking.")] = False,
) -> None:
    """List the superseded runs, and delete them if you agree. Kept models stay."""
    from .._plan.wording import count
    from .._results.history import unused
    from .._results.pruning import deletable, delete_runs
    from .._results.survey import survey

    _require_runs(folder)
    states = ("superseded", "apart") if apart else ("superseded",)
    try:
        with unused(folder):
            found = survey(folder, LoggedProgress())
        chosen = deletable(found, states)
        runs = {run for _, own in chosen for run in own}
        if chosen:
            cells = [(e.experiment.cell, len(own), f"{e.state}: {e.reason}") for e, own in chosen]
            print(text_table(_HEADER, [[cell.row, cell.task, *rest] for cell, *rest in cells]))
            if not yes:
                _ask(f"Delete {count(len(runs), 'run')}?")
            # A command may have begun to use some of them while the question was open.
            with unused(folder):
                again = deletable(survey(folder, Progress()), states)
                runs &= {run for _, own in again for run in own}
                delete_runs(folder, runs)
    except OSError as error:
        raise HarnessError(f"Cannot change {error.filename}: {error.strerror}.") from error
    print(f"Removed {count(len(runs), 'run')} from {folder}.")
    if not apart and (left := len(deletable(found, ("superseded", "apart"))) - len(chosen)):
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
