"""The score that a task gives for nothing."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from .._contracts.results import TaskColumn
from .._contracts.tasks import WITH_CANDIDATES, Shape
from .resampled import column_metric
from .scores import group_members


def with_chance(column: TaskColumn, candidates: Sequence[int] = ()) -> TaskColumn:
    """`candidates` counts each example's. A task that has them cannot do without the counts."""
    if column.chance is not None or (column.shape in WITH_CANDIDATES and not candidates):
        return column

    def chance(members: Sequence[int]) -> float:
        if column.shape in WITH_CANDIDATES:
            return fmean(1 / candidates[index] for index in members)
        if column.shape == Shape.REGRESSION:
            return 0.0
        return _best_constant(column, members)

    groups = {group: chance(members) for group, members in group_members(column).items()}
    return replace(column, chance=chance(range(len(column.gold))), group_chance=groups)


def _best_constant(column: TaskColumn, members: Sequence[int]) -> float:
    """Where classes are uneven, always giving one answer beats a random guess."""
    metrics = [column_metric(column, name, members) for name in column.metrics]
    once = np.ones((1, len(members)))
    return max(
        fmean(score(np.full(len(members), float(answer)), once)[0] for score in metrics)
        for answer in {column.gold[index] for index in members}
    )
