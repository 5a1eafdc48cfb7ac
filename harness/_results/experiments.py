"""Everything that a folder holds: each row on each task, with the stored runs behind it."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._contracts.errors import HarnessError
from .._contracts.hashing import digest
from .._contracts.results import Cell, LeaderboardData, TaskColumn
from .._progress import Progress
from .board_file import BOARD, read_board
from .history import earlier_boards
from .rebuilding import rebuild_cell
from .store import Result, ResultStore

_SEARCHED = ("learning_rate", "batch_size")


@dataclass(frozen=True, eq=False)
class Experiment:
    """One row on one task, as one command trained it."""

    cell: Cell
    runs: Sequence[Result]
    """Those behind the cell's score, and then those at other points of its grid."""
    time: int
    """When its leaderboard was written, or else its last run."""
    board: LeaderboardData | None = field(default=None, repr=False)
    """None if the command was killed, or left no leaderboard. The cell then has no scores."""
    is_latest: bool = False
    """Whether it is in leaderboard.json."""

    @property
    def column(self) -> TaskColumn | None:
        return self.board.tasks[self.cell.task] if self.board else None

    @property
    def is_finished(self) -> bool:
        return self.board is not None and self.cell.status == "complete"

    @property
    def train_examples(self) -> int:
        """A run does not record their number, but its steps give it to within a batch."""
        settings = self.cell.settings
        if self.board:
            return int(settings.get("train_examples", 0))
        return int(len(self.runs[0].losses) * settings["batch_size"] / (settings["epochs"] or 1))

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
    for is_latest, time, board in _boards(folder, progress):
        for cell in board.cells:
            own = [results[name] for name in cell.runs if name in results]
            if is_latest or len(own) == len(cell.runs):  # Or they were removed on purpose.
                runs = [*own, *_others(cell, own, searches)]
                experiments.append(Experiment(cell, runs, time, board, is_latest))
    listed = {run.fingerprint for experiment in experiments for run in experiment.runs}
    cells = {digest(e.identity.get("knowledge")): e.cell for e in reversed(experiments)}
    for runs in searches.values():
        if any(run.fingerprint not in listed for run in runs):
            time = max(store.path(run.fingerprint).stat().st_mtime_ns for run in runs)
            named = cells.get(digest(runs[0].identity["knowledge"]))
            cell = rebuild_cell(runs, named.knowledge if named else None)
            experiments.append(Experiment(cell, runs, time))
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


def _boards(folder: Path, progress: Progress) -> Iterator[tuple[bool, int, LeaderboardData]]:
    time = sys.maxsize
    for path in (*folder.glob(BOARD), *reversed(earlier_boards(folder))):
        # Their order is known, whatever a copy of the folder did to the files' times.
        time = min(time - 1, path.stat().st_mtime_ns)
        try:
            yield path.name == BOARD, time, read_board(path, LeaderboardData)
        except HarnessError:
            if path.name == BOARD:
                raise
            progress.say(f"warning: {path} cannot be read, so only its runs count. Delete it.")
