"""Finds the best row, and those that are shown to be about as good."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from .._contracts.results import Cell, Difference
from .measured import average
from .references import Pair
from .subsets import Subsets
from .verdicts import judge

_MARGIN = 0.02
"""A row is level with the best if the 95% interval of their difference lies within this."""

Tests = Sequence[tuple[Pair, str | None, Difference]]
"""The table's own tests, each on a whole task or on a group."""


def among_best(cells: Sequence[Cell], subsets: Subsets, tests: Tests) -> dict[int, list[str]]:
    """Each cell's `among_best`, by its id. A gold control is an upper bound, and takes no part."""
    found: dict[int, list[str]] = {id(cell): [] for cell in cells}
    for model in dict.fromkeys(cell.model for cell in cells):
        own = [cell for cell in cells if cell.model == model and cell.control != "gold"]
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
