"""One table of all that a folder holds, and the words for what a table leaves out."""

from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from functools import cache
from pathlib import Path

from .._contracts.errors import Caveat, HarnessError
from .._contracts.hashing import digest
from .._contracts.metrics import METRICS, PLUGGED
from .._contracts.results import BASELINE, Board, LeaderboardData, TaskColumn
from .._plan.inputs import Inputs
from .._plan.wording import count
from .._plugins.registry import Registry
from .._progress import LoggedProgress, Progress
from .board_file import in_folder, read_changes
from .columns import make_column
from .experiments import Experiment
from .rebuilding import with_scores
from .store import ResultStore
from .survey import survey

_LISTED = 8
_OUTDATED = Caveat(
    "its code or its data has changed since. A later command used the new version, but was a "
    "smaller trial or did not end. Run the full comparison again.",
    "outdated",
)


def all_boards(folder: Path, data_dir: Path | None, kind: type[Board]) -> list[Board]:
    """A leaderboard for each cell that can share the table, ready to be merged."""
    if not folder.is_dir():
        raise HarnessError(f"{folder} is not a folder. --all takes the --out of `harness compare`.")
    progress = LoggedProgress()
    found, columns = survey(folder, progress), dict[str, TaskColumn]()

    @cache
    def inputs() -> Inputs:
        return Inputs(Registry.discover(), data_dir, Progress(), download=False)

    for task, each in {each.cell.task: each for each in found.shown}.items():
        try:
            columns[task] = found.column(task) or _find_column(each, inputs, folder)
        except HarnessError as error:
            progress.say(f"warning: {error}")
    if not (shown := [each for each in found.shown if each.cell.task in columns]):
        raise HarnessError(f"{folder} has nothing to show. Give the --out of a `harness compare`.")
    changes, boards = read_changes(folder), []
    for each in sorted(shown, key=lambda each: each.cell.method != BASELINE):
        column = columns[each.cell.task]
        source = each.board or _rebuilt_board(each, column)
        whole = kind(**{field.name: getattr(source, field.name) for field in fields(source)})
        cell = each.cell
        if not each.column or each.column.groups != column.groups:
            if set(column.metrics) - {*METRICS, *PLUGGED}:
                Registry.discover()
            cell = with_scores(cell, column)
        if found.is_outdated(each):
            notes, caveats = [*cell.method_notes, str(_OUTDATED)], [*cell.caveats, _OUTDATED]
            cell = replace(cell, method_notes=notes, caveats=caveats)
        one = replace(whole, tasks={cell.task: column}, cells=[cell], rival=None)
        boards.append(in_folder(one, folder, changes))
    return boards


def _rebuilt_board(experiment: Experiment, column: TaskColumn) -> LeaderboardData:
    cell, device = experiment.cell, experiment.identity["device"]
    return LeaderboardData(
        preset="unrecorded",
        device=device["kind"],
        precision=device["precision"],
        seeds=cell.seeds,
        environments=list({digest(r.environment): r.environment for r in experiment.runs}.values()),
        tasks={cell.task: column},
        cells=[cell],
    )


def _find_column(experiment: Experiment, inputs: Callable[[], Inputs], folder: Path) -> TaskColumn:
    """A run holds no gold labels, so they are read from the data set that it scored."""
    name, cause = experiment.cell.task, "The copy that is here has other examples."
    try:
        for split, scored in inputs().available_splits(name).items():
            if scored.digest == experiment.identity["scored"]:
                return make_column(inputs().task(name), split, scored)
    except HarnessError as error:
        cause = str(error)
    raise HarnessError(
        f"the runs on {name} are left out, since no leaderboard in {folder} has their gold labels. "
        f"{cause} Give --data-dir with the copy that they scored, "
        "or run one of those comparisons again, which reuses its runs."
    )


def left_out(board: LeaderboardData) -> Iterator[str]:
    in_table = {run for cell in board.cells for run in cell.runs}
    for folder in board.folders:
        if in_table.issuperset(ResultStore(folder, Progress()).fingerprints()):
            continue
        try:
            found = survey(folder, LoggedProgress())
        except HarnessError as error:  # As from a later release's run. The table itself is sound.
            yield f"warning: cannot tell what else {folder} holds. {error}"
            continue
        others = [
            f"{each.cell.method} on {each.cell.task}"
            for each in found.shown
            if not in_table.issuperset(each.cell.runs)
        ]
        if others:
            tasks = {each.cell.task for each in found.shown}
            unlabelled = {task for task in tasks if not found.column(task)}
            needs = f", given the data of {', '.join(sorted(unlabelled))}" if unlabelled else ""
            more = f", and {len(others) - _LISTED} more" if len(others) > _LISTED else ""
            yield (
                f"{folder} also holds {', '.join(others[:_LISTED])}{more}. "
                f"`harness report --all` shows them{needs}."
            )
        for each in [each for each in found.excluded if each.state != "superseded"][:_LISTED]:
            cell = each.experiment.cell
            yield f"{cell.row} on {cell.task} is left out of `report --all`: {each.reason}."
        if found.excluded:
            superseded = sum(each.state == "superseded" for each in found.excluded)
            yield (
                f"In all, `report --all` leaves out {count(len(found.excluded), 'cell')} of "
                f"{folder}{f', {superseded} of them superseded' if superseded else ''}. "
                "`harness runs list` shows them."
            )
