"""The metrics for thousands of resamples at once, and the score that chance gives.

An undefined score is NaN. Each metric takes `gold` and `predicted` as `[examples]`, and `counts`
as `[resamples, examples]`: how often each example was drawn.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from .._contracts.metrics import metric
from .._contracts.results import Cell, TaskColumn
from .._contracts.tasks import ANSWERED_IN_WORDS, WITH_CANDIDATES, Shape
from .scores import example_scores, group_members, scored_together

Floats = NDArray[np.float64]


def _mean(scores: Floats, counts: Floats) -> Floats:
    return _ratio(counts @ scores, counts.sum(1), 0)


def _accuracy(gold: Floats, predicted: Floats, counts: Floats) -> Floats:
    return _mean(gold == predicted, counts)


def _f1(gold: Floats, predicted: Floats, counts: Floats) -> Floats:
    return _ratio(2 * (counts @ (gold * predicted)), counts @ (gold + predicted), 0)


def _macro_f1(gold: Floats, predicted: Floats, counts: Floats) -> Floats:
    classes = np.union1d(gold, predicted)
    is_gold, is_predicted = (values[:, None] == classes for values in (gold, predicted))
    right, total = counts @ (is_gold & is_predicted), counts @ is_gold + counts @ is_predicted
    # A class that a resample lacks is left out of its mean.
    return _ratio((2 * right / np.maximum(total, 1)).sum(1), (total > 0).sum(1), 0)


def _matthews(gold: Floats, predicted: Floats, counts: Floats) -> Floats:
    classes, total = np.union1d(gold, predicted), counts.sum(1)
    gold_counts, predicted_counts = (
        counts @ (values[:, None] == classes) for values in (gold, predicted)
    )
    covariance = (counts @ (gold == predicted)) * total - (gold_counts * predicted_counts).sum(1)
    variances = (total**2 - (gold_counts**2).sum(1)) * (total**2 - (predicted_counts**2).sum(1))
    return _ratio(covariance, np.sqrt(variances), 0)


def _pearson(gold: Floats, predicted: Floats, counts: Floats) -> Floats:
    def summed(a: Floats, b: Floats) -> Floats:
        sums: Floats = (counts * a * b).sum(1)
        return sums

    total = counts.sum(1, keepdims=True)
    x, y = (
        values - (counts * values).sum(1, keepdims=True) / total for values in (gold, predicted)
    )
    return _ratio(summed(x, y), np.sqrt(summed(x, x) * summed(y, y)), np.nan)


def _spearman(gold: Floats, predicted: Floats, counts: Floats) -> Floats:
    return _pearson(_ranks(gold, counts), _ranks(predicted, counts), counts)


def _ranks(values: Floats, counts: Floats) -> Floats:
    """Each example's rank within each resample. Ties and copies share their middle rank."""
    order = np.argsort(values)
    below = np.pad(counts[:, order].cumsum(1), ((0, 0), (1, 0)))
    first, past = (np.searchsorted(values[order], values, side) for side in ("left", "right"))
    ranks: Floats = (below[:, first] + below[:, past]) / 2
    return ranks


def _ratio(numerator: Floats, denominator: Floats, otherwise: float) -> Floats:
    # Not zero, since rounding leaves a constant with a trace of variance.
    ratios: Floats = np.divide(
        numerator,
        denominator,
        out=np.full(len(denominator), float(otherwise)),
        where=denominator > 1e-9,
    )
    return ratios


RESAMPLED: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "accuracy": _accuracy,
    "f1": _f1,
    "macro_f1": _macro_f1,
    "matthews": _matthews,
    "pearson": _pearson,
    "spearman": _spearman,
}


def resampled(name: str) -> Callable[[Floats, Floats, Floats], Floats]:
    if name in RESAMPLED:
        return RESAMPLED[name]
    score = metric(name).score

    def one_at_a_time(gold: Floats, predicted: Floats, counts: Floats) -> Floats:
        # Classes are whole numbers again, as the metric gets them elsewhere.
        kind = int if not (gold % 1).any() and not (predicted % 1).any() else float
        drawn = (np.repeat(np.arange(len(gold)), line) for line in counts.astype(int))
        labels, answers = gold.astype(kind), predicted.astype(kind)
        return np.array([score(labels[i].tolist(), answers[i].tolist()) for i in drawn], float)

    return one_at_a_time


def cell_metric(
    column: TaskColumn, cell: Cell, name: str, members: Sequence[int]
) -> Callable[[Floats], Floats]:
    """Given the counts of those `members`, the cell's metric as `[seeds, resamples]`."""
    scores = example_scores(column, cell, name)
    compute = _mean if scores is not None else column_metric(column, name, members)
    seeds = [np.array(seed, float)[list(members)] for seed in scores or cell.predictions]
    return lambda counts: np.array([compute(seed, counts) for seed in seeds])


def column_metric(
    column: TaskColumn, name: str, members: Sequence[int]
) -> Callable[[Floats, Floats], Floats]:
    """The metric on those `members` of the column's examples, given predictions and counts."""
    chosen = np.asarray(members)
    gold, score = np.array(column.gold, float)[chosen], resampled(name)
    parts = [np.asarray(part) for part in scored_together(column, name, chosen.tolist())]
    if len(parts[0]) == len(gold):
        return partial(score, gold)

    def mean_of_folds(predicted: Floats, counts: Floats) -> Floats:
        total, folds = np.zeros(len(counts)), np.zeros(len(counts))
        for part in parts:
            # A resample may have only one label from this fold, or none.
            labels = np.where(counts[:, part] > 0, gold[part], np.nan)
            drawn = np.fmin.reduce(labels, 1) < np.fmax.reduce(labels, 1)
            total[drawn] += score(gold[part], predicted[part], counts[:, part][drawn])
            folds += drawn
        return _ratio(total, folds, np.nan)

    return mean_of_folds


def with_chance(column: TaskColumn, candidates: Sequence[int] = ()) -> TaskColumn:
    """`candidates` counts each example's. A task that has them cannot do without the counts."""
    if column.chance is not None or (column.shape in ANSWERED_IN_WORDS and not candidates):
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
