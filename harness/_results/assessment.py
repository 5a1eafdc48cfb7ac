"""What follows from a leaderboard's predictions: differences, verdicts and warnings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from .._contracts.results import Board, Cell, Difference, TaskColumn
from .best import among_best
from .chance import with_chance
from .changes import recounted
from .degenerate import prediction_caveats
from .references import Pair, rival_pairs, usual_pairs
from .subsets import Subsets
from .verdicts import judge


def assess(board: Board) -> Board:
    """The leaderboard with its tests and its warnings about predictions filled in."""
    tasks = {name: with_chance(column) for name, column in board.tasks.items()}
    subsets, usual = Subsets(tasks, board.cells), usual_pairs(board)
    # Each is a family of its own, so that neither a rival nor a group changes another verdict.
    tests = [
        test
        for pairs in (usual, rival_pairs(board))
        for on_groups in (False, True)
        for test in _family(subsets, pairs, on_groups=on_groups)
    ]
    found: dict[int, dict[str | None, dict[str, Difference]]] = {id(c): {} for c in board.cells}
    for pair, group, difference in tests:
        found[id(pair.cell)].setdefault(group, {})[pair.kind] = difference
    best, cells = among_best(board.cells, subsets, tests), []
    for cell in board.cells:
        new = list(prediction_caveats(cell, tasks[cell.task], subsets.bootstrap(cell.task)))
        cells.append(
            replace(
                cell,
                differences=found[id(cell)].get(None, {}),
                group_differences={group: d for group, d in found[id(cell)].items() if group},
                among_best=best.get(id(cell), []),
                method_notes=list(dict.fromkeys([*cell.method_notes, *map(str, new)])),
                caveats=[*cell.caveats, *new],
            )
        )
    changes = {
        cell.key: recounted(board.changes[cell.key], tasks[cell.task], cell, baseline)
        for cell, kind, baseline in usual
        if kind == "baseline" and cell.key in board.changes
    }
    return replace(board, tasks=tasks, cells=cells, changes=changes)


def differences(
    tasks: Mapping[str, TaskColumn], pairs: Sequence[tuple[Cell, Cell]]
) -> list[Difference]:
    """Each pair's first cell minus its second, corrected as one family of tests."""
    subsets = Subsets(tasks, [cell for pair in pairs for cell in pair])
    return judge([subsets.difference(first, second) for first, second in pairs])


def _family(
    subsets: Subsets, pairs: Sequence[Pair], *, on_groups: bool
) -> list[tuple[Pair, str | None, Difference]]:
    wanted = [
        (pair, group)
        for pair in pairs
        for group in (subsets.groups(pair.cell.task) if on_groups else [None])
        if None not in (subsets.score(pair.cell, group), subsets.score(pair.reference, group))
    ]
    found = judge([subsets.difference(pair.cell, pair.reference, group) for pair, group in wanted])
    return [(*test, difference) for test, difference in zip(wanted, found, strict=True)]
