"""Everything that a folder holds: each row on each task, with the stored runs behind it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._contracts.errors import HarnessError
from .._contracts.hashing import digest
from .._contracts.results import Cell, LeaderboardData
from .._progress import Progress
from .._store.history import earlier_boards
from .._store.leaderboards import BOARD, read_board
from .._store.results import Result, ResultStore
from .rebuilding import rebuild_cell

_SEARCHED = ("learning_rate", "batch_size")


@dataclass(frozen=True, eq=False)
class Experiment:
    """One row on one task, as one command trained it."""

    cell: Cell
    runs: Sequence[Result]
    """Those behind the cell's score, and then those at other points of its grid."""
    board: LeaderboardData | None = field(default=None, repr=False)
    """None where a later command of the first release replaced it. The cell then has no scores."""

    @property
    def identity(self) -> Mapping[str, Any]:
        return self.runs[0].identity if self.runs else {}


def read_experiments(folder: Path, progress: Progress) -> list[Experiment]:
    """Those of the newest leaderboard come first, and those of none last."""
    store = ResultStore(folder, progress)
    results = {name: result for name in store.fingerprints() if (result := store.load(name))}
    searches: dict[str, list[Result]] = {}
    for result in results.values():
        searches.setdefault(search_key(result), []).append(result)

    experiments = []
    for is_newest, board in _boards(folder, progress):
        for cell in board.cells:
            own = [results[name] for name in cell.runs if name in results]
            if is_newest or len(own) == len(cell.runs):  # Or they were removed on purpose.
                experiments.append(Experiment(cell, [*own, *_others(cell, own, searches)], board))
    listed = {run.fingerprint for experiment in experiments for run in experiment.runs}
    # The newest first, since a later command usually corrects an earlier one.
    for runs in sorted(searches.values(), key=lambda runs: -_written(runs, store)):
        if any(run.fingerprint not in listed for run in runs):
            experiments.append(Experiment(rebuild_cell(runs), runs))
    return experiments


def search_key(result: Result) -> str:
    """The same for the runs that differ only in their seed, or in their point of one grid."""
    identity = dict(result.identity)
    if identity.get("selecting"):
        identity["schedule"] = {k: v for k, v in identity["schedule"].items() if k not in _SEARCHED}
    return digest(identity)


def _others(
    cell: Cell, own: Sequence[Result], searches: Mapping[str, Sequence[Result]]
) -> Iterator[Result]:
    points = [[point[name] for name in _SEARCHED] for point in cell.selection.get("grid") or ()]
    seeds = {run.seed for run in own}
    for key in dict.fromkeys(map(search_key, own)):
        for run in searches[key]:
            in_grid = [run.identity["schedule"][name] for name in _SEARCHED] in points
            if in_grid and run.seed in seeds and run.fingerprint not in cell.runs:
                yield run


def _boards(folder: Path, progress: Progress) -> Iterator[tuple[bool, LeaderboardData]]:
    if (folder / BOARD).is_file():
        yield True, read_board(folder / BOARD, LeaderboardData)
    for path in reversed(earlier_boards(folder)):
        try:
            yield False, read_board(path, LeaderboardData)
        except HarnessError:
            progress.say(f"warning: {path} cannot be read, so only its runs count. Delete it.")


def _written(runs: Sequence[Result], store: ResultStore) -> float:
    return max(store.path(run.fingerprint).stat().st_mtime for run in runs)
