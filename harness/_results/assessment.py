"""A table's tests: each cell against its baseline, controls and rival, and the best rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from .._contracts.results import (
    PART,
    WITH_GOLD_FACTS,
    Board,
    Cell,
    Difference,
    LeaderboardData,
    TaskColumn,
    Verdict,
)
from .bootstrap import ALPHA, Bootstrap, Measured, average
from .notes import prediction_warnings
from .predictions import recounted
from .resampled import with_chance
from .scores import group_members
from .verdicts import judge

_MARGIN = 0.02
"""A row is level with the best if the 95% interval of their difference lies within this."""


class Pair(NamedTuple):
    cell: Cell
    kind: str
    """Its key in the cell's `differences`."""
    reference: Cell


Tests = Sequence[tuple[Pair, str | None, Difference]]
"""The table's own tests, each on a whole task or on a group."""


class Subsets:
    """Scores and differences on each task and each group, which is resampled when first needed."""

    def __init__(self, tasks: Mapping[str, TaskColumn], cells: Sequence[Cell]) -> None:
        self.tasks, self._cells = tasks, cells
        self._members = {task: group_members(column) for task, column in tasks.items()}
        self._bootstraps: dict[tuple[str, str | None], Bootstrap] = {}

    def groups(self, task: str) -> list[str]:
        return list(self._members[task])

    def score(self, cell: Cell, group: str | None = None) -> float | None:
        """None if it is undefined, as a correlation can be on a small group."""
        if group is None or cell.score is None:
            return cell.score
        means = [cell.groups[group][name].mean for name in self.tasks[cell.task].metrics]
        return None if None in means else fmean(mean for mean in means if mean is not None)

    def difference(self, first: Cell, second: Cell, group: str | None = None) -> Measured:
        return self.bootstrap(first.task, group).difference(first, second)

    def bootstrap(self, task: str, group: str | None = None) -> Bootstrap:
        if (task, group) not in self._bootstraps:
            cells = [c for c in self._cells if c.task == task and self.score(c, group) is not None]
            members = self._members[task][group] if group else None
            self._bootstraps[task, group] = Bootstrap(self.tasks[task], cells, members)
        return self._bootstraps[task, group]


def assess(board: Board) -> Board:
    """The leaderboard with its tests and its warnings about predictions filled in."""
    tasks = {name: with_chance(column) for name, column in board.tasks.items()}
    subsets, usual = Subsets(tasks, board.cells), _usual_pairs(board)
    # Each is a family of its own, so that neither a rival nor a group changes another verdict.
    tests = [
        test
        for pairs in (usual, _rival_pairs(board))
        for on_groups in (False, True)
        for test in _family(subsets, pairs, on_groups=on_groups)
    ]
    found: dict[int, dict[str | None, dict[str, Difference]]] = {id(c): {} for c in board.cells}
    for pair, group, difference in tests:
        found[id(pair.cell)].setdefault(group, {})[pair.kind] = difference
    best, cells = _among_best(board.cells, subsets, tests), []
    for cell in board.cells:
        new = list(prediction_warnings(cell, tasks[cell.task], subsets.bootstrap(cell.task)))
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


def best_against_best(
    tasks: Mapping[str, TaskColumn], first: Sequence[Cell], second: Sequence[Cell]
) -> Difference:
    """The best score of the first cells minus the best of the second.

    Every pair gets an interval, and by Bonferroni's correction all of them hold at once. The
    bounds follow from those, whichever cells are truly the best.
    """
    subsets, tests = Subsets(tasks, [*first, *second]), len(first) * len(second)
    pairs = [[subsets.difference(a, b) for b in second] for a in first]
    value = max(min(pair.value for pair in own) for own in pairs)
    if any(pair.error is None for own in pairs for pair in own):
        return Difference(value=value)
    low, high = (
        max(
            min(pair.value + side * pair.quantile(1 - ALPHA / 2 / tests) for pair in own)
            for own in pairs
        )
        for side in (-1, 1)
    )
    verdict: Verdict = "better" if low > 0 else "worse" if high < 0 else "inconclusive"
    return Difference(value=value, low=low, high=high, verdict=verdict)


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


def _usual_pairs(board: LeaderboardData) -> list[Pair]:
    return [Pair(cell, *found) for cell in board.cells for found in _references(cell, board)]


def _rival_pairs(board: LeaderboardData) -> list[Pair]:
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
    """The same model's baseline, the cell's own controls, and any parts that it combines."""
    if cell.score is None or cell is (baseline := board.baseline(cell)):
        return
    for other in board.cells:
        if (other.model, other.task) != (cell.model, cell.task) or other.score is None:
            continue
        if other is baseline:
            yield "baseline", other
        elif other.control and is_control_of(other, cell):
            yield other.control, other
        elif _is_part_of(other, cell):
            yield PART + other.injector, other


def _is_part_of(part: Cell, cell: Cell) -> bool:
    """A combination has each part's options under that part's name."""
    name = part.injector
    if (
        part.control
        or cell.control
        or name not in cell.injector.split("+")
        or name == cell.injector
    ):
        return False
    options = {
        k.removeprefix(f"{name}."): v for k, v in cell.options.items() if k.startswith(f"{name}.")
    }
    retrieves_alike = not part.retriever or all(
        getattr(part, field) == getattr(cell, field) for field in ("retriever", "retriever_options")
    )
    same_knowledge = set(knowledge_digests(part)) <= set(knowledge_digests(cell))
    return options == part.options and retrieves_alike and same_knowledge


def knowledge_digests(cell: Cell) -> list[str]:
    """The content of each knowledge source that it read. They are the last of its digests."""
    names = cell.knowledge.split("+") if cell.knowledge else []
    return list(cell.digests.values())[-len(names) :] if names and cell.digests else names


def is_control_of(control: Cell, cell: Cell) -> bool:
    if not control.control or (
        cell.control and (cell.control, control.control) != ("gold", "empty")
    ):
        return False
    fields = ["injector", "options"]
    # One empty or gold row serves every retriever and source.
    if control.control in ("random", "noisy", "repeat"):
        fields += ["retriever", "retriever_options"]
        queries = {each.settings.get("query") for each in (control, cell)}
        if len(queries) > 1 or knowledge_digests(control) != knowledge_digests(cell):
            return False
    # An injector may also read knowledge in its stages, as its empty control then does.
    same_knowledge = set(knowledge_digests(control)) <= set(knowledge_digests(cell))
    return same_knowledge and all(getattr(control, f) == getattr(cell, f) for f in fields)


def _among_best(cells: Sequence[Cell], subsets: Subsets, tests: Tests) -> dict[int, list[str]]:
    """Each cell's `among_best`, by its id. A gold control is an upper bound, and takes no part."""
    found: dict[int, list[str]] = {id(cell): [] for cell in cells}
    for model in dict.fromkeys(cell.model for cell in cells):
        own = [
            cell for cell in cells if cell.model == model and cell.control not in WITH_GOLD_FACTS
        ]
        for task in subsets.tasks:
            for group in (None, *subsets.groups(task)):
                for cell in _on_subset([c for c in own if c.task == task], group, subsets, tests):
                    found[id(cell)].append(f"group:{group}" if group else "task")
        for cell in _on_average(own, subsets) if len(subsets.tasks) > 1 else ():
            found[id(cell)].append("average")
    return found


def _on_subset(
    cells: Sequence[Cell], group: str | None, subsets: Subsets, tests: Tests
) -> Iterator[Cell]:
    if not (cells := [cell for cell in cells if subsets.score(cell, group) is not None]):
        return
    best = max(cells, key=lambda cell: subsets.score(cell, group) or 0)
    others = [cell for cell in cells if cell is not best]
    family = [t for t in tests if t[0].kind != "rival" and bool(t[1]) == bool(group)]
    # A mark must not contradict a verdict in the table, nor come more easily than one.
    shown = {frozenset((id(p.cell), id(p.reference))): d for p, g, d in family if g == group}
    measured = [subsets.difference(best, other, group) for other in others]
    yield best
    for other, difference in zip(others, judge(measured, len(family)), strict=True):
        if _is_level(shown.get(frozenset((id(best), id(other))), difference)):
            yield other


def _on_average(cells: Sequence[Cell], subsets: Subsets) -> Iterator[Cell]:
    methods: dict[str, list[Cell]] = {}
    for cell in sorted(cells, key=lambda cell: cell.task):
        if cell.score is not None and not cell.control:
            methods.setdefault(cell.method, []).append(cell)
    if not (rows := [row for row in methods.values() if len(row) == len(subsets.tasks)]):
        return
    best = max(rows, key=lambda row: fmean(cell.score or 0 for cell in row))
    others = [row for row in rows if row is not best]
    measured = [average(list(map(subsets.difference, best, row))) for row in others]
    yield from best
    for row, difference in zip(others, judge(measured), strict=True):
        yield from row if _is_level(difference) else ()


def _is_level(difference: Difference) -> bool:
    """An inconclusive test is not enough, since a noisy row cannot be told from anything."""
    if difference.verdict != "inconclusive" or difference.low is None or difference.high is None:
        return difference.value == 0
    return difference.value == 0 or max(-difference.low, difference.high) <= _MARGIN
