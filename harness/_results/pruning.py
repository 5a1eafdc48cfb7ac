"""Removes a folder's runs that its table can no longer show."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .._contracts.errors import HarnessError
from .._contracts.results import LeaderboardData
from .._progress import Progress
from .._store.history import earlier_boards
from .._store.leaderboards import read_board
from .._store.results import ResultStore
from .._store.texts import texts_path
from .survey import Apart, Survey


def prune(folder: Path, found: Survey, chosen: Sequence[Apart]) -> int:
    """Returns how many runs were removed. One that another cell needs too is kept."""
    staying = [*found.shown, *(each.experiment for each in found.apart if each not in chosen)]
    needed = {run.fingerprint for experiment in staying for run in experiment.runs}
    removed = {run.fingerprint for each in chosen for run in each.experiment.runs} - needed
    store = ResultStore(folder, Progress())
    for fingerprint in removed:
        store.path(fingerprint).unlink()
    for each in chosen:
        if removed.intersection(each.experiment.cell.runs):
            texts_path(folder, each.experiment.cell.key).unlink(missing_ok=True)
    for path in earlier_boards(folder):
        with suppress(HarnessError):  # The survey has warned of one that cannot be read.
            cells = read_board(path, LeaderboardData).cells
            if not any(store.path(run).is_file() for cell in cells for run in cell.runs):
                path.unlink()
    return len(removed)
