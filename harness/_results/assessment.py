"""What follows from a leaderboard's predictions: differences, verdicts and warnings."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from .._contracts.caveats import Caveat
from .._contracts.metrics import METRICS
from .._contracts.results import BASELINE, Board, Cell, Difference, LeaderboardData, TaskColumn
from .bootstrap import Measured, judge, measure

_COLLAPSED = 0.99


def assess(board: Board) -> Board:
    """The leaderboard with its tests and its warnings about predictions filled in."""
    wanted = [(cell, *reference) for cell in board.cells for reference in _references(cell, board)]
    found = differences(board.tasks, [(cell, other) for cell, _, other in wanted])
    against: dict[int, dict[str, Difference]] = {id(cell): {} for cell in board.cells}
    for (cell, kind, _), difference in zip(wanted, found, strict=True):
        against[id(cell)][kind] = difference
    cells = []
    for cell in board.cells:
        new = list(_caveats(cell, board.tasks[cell.task]))
        notes = list(dict.fromkeys([*cell.method_notes, *map(str, new)]))
        caveats = [*cell.caveats, *new]
        cells.append(
            replace(cell, differences=against[id(cell)], method_notes=notes, caveats=caveats)
        )
    return replace(board, cells=cells)


def differences(
    tasks: Mapping[str, TaskColumn], pairs: Sequence[tuple[Cell, Cell]]
) -> list[Difference]:
    """Each pair's first cell minus its second, corrected as one family of tests."""
    measured: dict[int, Measured] = {}
    for task, column in tasks.items():
        if on_task := {place: pair for place, pair in enumerate(pairs) if pair[0].task == task}:
            measured.update(zip(on_task, measure(column, list(on_task.values())), strict=True))
    return judge([measured[place] for place in range(len(pairs))])


def _references(cell: Cell, board: LeaderboardData) -> Iterator[tuple[str, Cell]]:
    """The same model's baseline, and the cell's own controls."""
    if cell.score is None or cell.injector == BASELINE:
        return
    for other in board.cells:
        if (other.model, other.task) != (cell.model, cell.task) or other.score is None:
            continue
        if other.injector == BASELINE:
            yield "baseline", other
        elif other.control and not cell.control and _controls(other, cell):
            yield other.control, other


def _controls(control: Cell, cell: Cell) -> bool:
    fields = ["injector", "options"]
    if control.control != "empty":  # One empty row serves every retriever and source.
        fields += ["retriever", "retriever_options", "knowledge"]
    return all(getattr(control, name) == getattr(cell, name) for name in fields)


def _caveats(cell: Cell, column: TaskColumn) -> Iterator[Caveat]:
    runs = zip(cell.seeds, cell.predictions, strict=True)
    if column.shape == "regression":
        if any(None in score.scores for score in cell.metrics.values()):
            yield Caveat(
                f"the correlation on {column.title} is undefined for a seed, since its "
                "predictions, or the labels, are all the same.",
                "undefined",
            )
    elif not _is_one_answer(column.gold) and (
        seeds := [str(seed) for seed, predicted in runs if _is_one_answer(predicted)]
    ):
        [(majority, _)] = Counter(column.gold).most_common(1)
        always = [majority] * len(column.gold)
        scores = (METRICS[name].score(column.gold, always) or 0 for name in column.metrics)
        yield Caveat(
            f"collapsed to one class on {column.title} (seed {', '.join(seeds)}). Always "
            f"answering the majority class scores {'/'.join(f'{100 * s:.2f}' for s in scores)}.",
            "collapse",
        )


def _is_one_answer(answers: Sequence[float]) -> bool:
    return max(Counter(answers).values()) >= _COLLAPSED * len(answers)
