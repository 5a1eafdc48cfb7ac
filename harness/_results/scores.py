"""Applies a task's metrics to stored predictions."""

from collections.abc import Iterable, Sequence

from .._contracts.metrics import metric
from .._contracts.results import NORMALISED, Score, TaskColumn
from .._contracts.tasks import Shape


def score_subset(
    column: TaskColumn,
    predictions: Sequence[Sequence[float]],
    subset: Iterable[int],
    normalised: Sequence[Sequence[float]] = (),
) -> dict[str, Score]:
    """Each metric over the seeds' predictions, on these examples alone."""
    subset = list(subset)

    def score(name: str, seeds: Sequence[Sequence[float]]) -> Score:
        parts = [[subset[place] for place in part] for part in scored_apart(column, name, subset)]

        def of_part(predicted: Sequence[float], part: Sequence[int]) -> float | None:
            return metric(name).score([column.gold[i] for i in part], [predicted[i] for i in part])

        return Score.over([Score.over([of_part(s, part) for part in parts]).mean for s in seeds])

    scores = {name: score(name, predictions) for name in column.metrics}
    return scores | ({NORMALISED: score("accuracy", normalised)} if normalised else {})


def scored_apart(column: TaskColumn, name: str, members: Sequence[int]) -> list[list[int]]:
    """The places among `members` that the metric scores together.

    Each fold's model has an offset and a threshold of its own, so only a mean over examples can
    take the predictions of several. But no metric is defined on a fold that has only one label.
    Classes are then scored all together, and a regression leaves that fold out.
    """
    everything, parts = [list(range(len(members)))], dict[int, list[int]]()
    if not (column.by_fold and column.folds) or name == "accuracy":
        return everything
    for place, index in enumerate(members):
        parts.setdefault(column.folds[index], []).append(place)
    varied = [part for part in parts.values() if len({column.gold[members[i]] for i in part}) > 1]
    if len(varied) < len(parts) and column.shape != Shape.REGRESSION:
        return everything
    return varied or everything


def group_members(column: TaskColumn) -> dict[str, list[int]]:
    """The examples of each group, such as a question type, in the order of the groups' names."""
    members: dict[str, list[int]] = {}
    for index, group in enumerate(column.groups or ()):
        if group:
            members.setdefault(group, []).append(index)
    return dict(sorted(members.items()))
