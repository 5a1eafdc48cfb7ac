"""Applies a task's metrics to stored predictions."""

from collections.abc import Iterable, Sequence

from .._contracts.metrics import METRICS
from .._contracts.results import Score, TaskColumn


def score_subset(
    column: TaskColumn, predictions: Sequence[Sequence[float]], subset: Iterable[int]
) -> dict[str, Score]:
    """Each metric over the seeds' predictions, on these examples alone."""
    subset = list(subset)
    gold = [column.gold[index] for index in subset]
    seeds = [[predicted[index] for index in subset] for predicted in predictions]
    return {
        name: Score.over([METRICS[name].score(gold, predicted) for predicted in seeds])
        for name in column.metrics
    }


def group_members(column: TaskColumn) -> dict[str, list[int]]:
    """The examples of each group, such as a question type, in the order of the groups' names."""
    members: dict[str, list[int]] = {}
    for index, group in enumerate(column.groups or ()):
        if group:
            members.setdefault(group, []).append(index)
    return dict(sorted(members.items()))
