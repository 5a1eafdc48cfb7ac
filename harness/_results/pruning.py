"""Deletes runs that a folder's table no longer needs."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from .._contracts.errors import HarnessError
from .._contracts.results import LeaderboardData
from .._progress import Progress
from .board_file import read_board
from .history import earlier_boards
from .store import ResultStore
from .survey import Excluded, Survey
from .texts import texts_path


def deletable(found: Survey, states: Collection[str]) -> list[tuple[Excluded, set[str]]]:
    """The experiments in these states, each with those of its runs that no other one needs."""
    staying = [*found.shown, *(e.experiment for e in found.excluded if e.state not in states)]
    taken = {run.fingerprint for experiment in staying for run in experiment.runs}
    chosen = []
    for each in found.excluded:
        if runs := {run.fingerprint for run in each.experiment.runs} - taken:
            chosen.append((each, runs))
            taken |= runs
    return chosen


def delete_runs(folder: Path, runs: Collection[str]) -> None:
    """With them go their texts, and the earlier leaderboards that have no run left."""
    store = ResultStore(folder, Progress())
    for fingerprint in runs:
        store.path(fingerprint).unlink()
    for path in earlier_boards(folder):
        with suppress(HarnessError):  # The survey has warned of one that cannot be read.
            cells = read_board(path, LeaderboardData).cells
            for cell in cells:
                if any(run in runs for run in cell.runs):
                    texts_path(folder, cell.key).unlink(missing_ok=True)
            if not any(store.path(run).is_file() for cell in cells for run in cell.runs):
                path.unlink()
