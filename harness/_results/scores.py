"""A cell's scores by its task's metrics, on all the examples and on each group."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from .._contracts.metrics import metric
from .._contracts.results import NORMALISED, Cell, Numbers, Score, TaskColumn
from .._contracts.tasks import Shape

_RIGHT_OR_WRONG = ("accuracy", NORMALISED)


def score_answers(
    shape: Shape, gold: Numbers, predictions: Numbers, normalised: Numbers
) -> dict[str, Numbers]:
    """A run's score on each example, by each of the metrics that is a mean of such scores."""
    answers = {"accuracy": () if shape is Shape.REGRESSION else predictions, NORMALISED: normalised}
    return {name: _is_right(gold, own) for name, own in answers.items() if own}


def _is_right(gold: Numbers, answers: Numbers) -> list[int]:
    return [int(label == answer) for label, answer in zip(gold, answers, strict=True)]


def example_scores(column: TaskColumn, cell: Cell, name: str) -> Sequence[Numbers] | None:
    """Each seed's score on each example, or None if the metric is no mean of such scores."""
    if name in cell.example_scores or name not in _RIGHT_OR_WRONG:
        return cell.example_scores.get(name)
    seeds = cell.normalised_predictions if name == NORMALISED else cell.predictions
    return [_is_right(column.gold, answers) for answers in seeds]


def metric_names(cell: Cell, column: TaskColumn) -> list[str]:
    """Those that are tested, and then those that stand beside them."""
    normalised = [NORMALISED] if cell.normalised_predictions else []
    return [
        *column.metrics,
        *normalised,
        *(n for n in cell.side_metrics if n in cell.example_scores),
    ]


def with_scores(cell: Cell, column: TaskColumn) -> Cell:
    """The cell with its metrics on all the examples and on each group."""
    names = metric_names(cell, column)
    # Found once, and not again for each group.
    known = {n: seeds for n in names if (seeds := example_scores(column, cell, n)) is not None}
    scores = partial(score_subset, column, replace(cell, example_scores=known), names=names)
    return replace(
        cell,
        metrics=scores(range(len(column.gold))),
        groups={group: scores(members) for group, members in group_members(column).items()},
        # A leaderboard does not repeat the scores that its predictions give.
        example_scores={n: s for n, s in cell.example_scores.items() if n not in _RIGHT_OR_WRONG},
    )


def score_subset(
    column: TaskColumn, cell: Cell, members: Sequence[int], names: Sequence[str] = ()
) -> dict[str, Score]:
    """Those metrics, or else the task's, on these examples alone."""
    return {
        name: _score(column, name, cell.predictions, members)
        if (seeds := example_scores(column, cell, name)) is None
        else Score.over([fmean(seed[index] for index in members) for seed in seeds])
        for name in names or column.metrics
    }


def _score(
    column: TaskColumn, name: str, seeds: Sequence[Numbers], members: Sequence[int]
) -> Score:
    parts = [[members[place] for place in part] for part in scored_together(column, name, members)]

    def of_part(predicted: Numbers, part: Sequence[int]) -> float | None:
        return metric(name).score([column.gold[i] for i in part], [predicted[i] for i in part])

    return Score.over([Score.over([of_part(seed, part) for part in parts]).mean for seed in seeds])


def scored_together(column: TaskColumn, name: str, members: Sequence[int]) -> list[list[int]]:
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
