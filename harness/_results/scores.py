"""Applies a task's metrics to stored predictions."""

from collections.abc import Iterable, Sequence

from .._contracts.metrics import metric
from .._contracts.results import NORMALISED, Score, TaskColumn


def score_subset(
    column: TaskColumn,
    predictions: Sequence[Sequence[float]],
    subset: Iterable[int],
    normalised: Sequence[Sequence[float]] = (),
) -> dict[str, Score]:
    """Each metric over the seeds' predictions, on these examples alone."""
    subset = list(subset)
    gold = [column.gold[index] for index in subset]

    def score(name: str, seeds: Sequence[Sequence[float]]) -> Score:
        chosen = ([predicted[index] for index in subset] for predicted in seeds)
        return Score.over([metric(name).score(gold, predicted) for predicted in chosen])

    scores = {name: score(name, predictions) for name in column.metrics}
    return scores | ({NORMALISED: score("accuracy", normalised)} if normalised else {})


def group_members(column: TaskColumn) -> dict[str, list[int]]:
    """The examples of each group, such as a question type, in the order of the groups' names."""
    members: dict[str, list[int]] = {}
    for index, group in enumerate(column.groups or ()):
        if group:
            members.setdefault(group, []).append(index)
    return dict(sorted(members.items()))
