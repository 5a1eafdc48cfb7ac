"""For a task with the groups of `facts`: what each row learnt, and what it lost."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from harness import Cell, Difference, Leaderboard

_GROUPS = ("same", "reworded", "untouched")
_NOTICEABLE = 0.05


class Scorecard(NamedTuple):
    """A row's differences from the baseline."""

    cell: Cell
    same: Difference
    reworded: Difference
    untouched: Difference


def scorecards(board: Leaderboard, task: str) -> Iterator[Scorecard]:
    for cell in board.cells:
        found = [cell.group_differences.get(group, {}).get("baseline") for group in _GROUPS]
        if cell.task == task and all(found):
            yield Scorecard(cell, *filter(None, found))


def _forgot(cell: Cell) -> str:
    if (nats := cell.forgetting) is None or nats < _NOTICEABLE:
        return ""
    return (
        f" The price is forgetting: its loss on general text rose by {nats:.2f} nats per token, so "
        f"its perplexity there is {math.exp(nats):,.1f} times what it was."
    )


def summaries(board: Leaderboard) -> Iterator[str]:
    def points(difference: Difference) -> str:
        return f"{100 * difference.value:+.1f} ({difference.verdict or 'one seed, so no verdict'})"

    for task, column in board.tasks.items():
        for card in scorecards(board, task):
            if not card.cell.control:
                yield (
                    f"{board.name(card.cell)} on {column.title}, in points against the baseline: "
                    f"{points(card.same)} on the new facts, {points(card.reworded)} when they are "
                    f"reworded, and {points(card.untouched)} on other facts.{_forgot(card.cell)}"
                )
