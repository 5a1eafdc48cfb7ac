"""Which cells each cell is tested against."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._contracts.errors import HarnessError, unknown
from .._contracts.results import BASELINE, Cell, LeaderboardData, find_row
from .protocol import sources


class Pair(NamedTuple):
    cell: Cell
    kind: str
    """Its key in the cell's `differences`."""
    reference: Cell


def find_rival(name: str | None, cells: Sequence[Cell]) -> str | None:
    """The row that `--against` names. Every row is tested against the baseline in any case."""
    rival = name and find_row(name, [(cell.method, cell.row) for cell in cells], "--against")
    return rival if rival and rival != BASELINE else None


def find_pairs(
    board: LeaderboardData, pairs: Sequence[tuple[Cell | str, Cell | str]], task: str | None
) -> list[tuple[Cell, Cell]]:
    """The cells that a caller means, who may give rows by their names."""
    found = []
    for pair in pairs:
        if isinstance(pair, str | Cell) or len(pair) != 2:
            raise HarnessError('Give a list of pairs, such as [("ok", "none")].')
        known = next((side.task for side in pair if isinstance(side, Cell)), task)
        first, second = (_find_cell(board, s, known) if isinstance(s, str) else s for s in pair)
        if first.task != second.task:
            raise HarnessError(
                f"One cell is on {first.task} and one on {second.task}. Pair others."
            )
        for cell in (first, second):
            if cell.score is None:
                raise HarnessError(f"{cell.row} has no score on {cell.task}. Leave that pair out.")
        found.append((first, second))
    return found


def _find_cell(board: LeaderboardData, name: str, task: str | None) -> Cell:
    if task is None and len(board.tasks) > 1:
        raise HarnessError(f"Say on which task, with task= one of {', '.join(board.tasks)}.")
    if task is not None and task not in board.tasks:
        raise unknown("task", task, board.tasks)
    cells = [cell for cell in board.cells if task in (None, cell.task)]
    row = find_row(name, [(cell.method, cell.row) for cell in cells])
    first, *others = [cell for cell in cells if row in (cell.method, cell.row)]
    if others:
        raise HarnessError(f"Several models have the row {row}. Give one, as in {first.row!r}.")
    return first


def usual_pairs(board: LeaderboardData) -> list[Pair]:
    return [Pair(cell, *found) for cell in board.cells for found in _references(cell, board)]


def rival_pairs(board: LeaderboardData) -> list[Pair]:
    """A method is the rival of its own model's rows. A row in full is that of every model's."""
    scored = [cell for cell in board.cells if cell.score is not None]
    return [
        Pair(cell, "rival", rival)
        for cell in scored
        for rival in scored
        if rival is not cell and rival.task == cell.task
        if rival.row == board.rival or (rival.method, rival.model) == (board.rival, cell.model)
    ]


def _references(cell: Cell, board: LeaderboardData) -> Iterator[tuple[str, Cell]]:
    """The same model's baseline, and the cell's own controls."""
    if cell.score is None or cell.method == BASELINE:
        return
    for other in board.cells:
        if (other.model, other.task) != (cell.model, cell.task) or other.score is None:
            continue
        if other.method == BASELINE:
            yield "baseline", other
        elif other.control and is_control_of(other, cell):
            yield other.control, other


def is_control_of(control: Cell, cell: Cell) -> bool:
    if not control.control or (
        cell.control and (cell.control, control.control) != ("gold", "empty")
    ):
        return False
    fields = ["injector", "options"]
    if control.control == "random":  # One empty or gold row serves every retriever and source.
        fields += ["retriever", "retriever_options"]
        queries = {each.settings.get("query") for each in (control, cell)}
        if len(queries) > 1 or sources(control) != sources(cell):
            return False
    # An injector may also read knowledge in its stages, as its empty control then does.
    same_knowledge = set(sources(control)) <= set(sources(cell))
    return same_knowledge and all(getattr(control, f) == getattr(cell, f) for f in fields)
