"""The metrics again, for thousands of resamples at once. An undefined one is NaN.

Each takes `gold` and `predicted` as `[examples]`, and `counts` as `[resamples, examples]`: how
often each example was drawn.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from .._contracts.metrics import metric
from .._contracts.results import TaskColumn
from .scores import scored_apart

Floats = NDArray[np.float64]


def _accuracy(gold: Floats, predicted: Floats, counts: Floats) -> Floats:
    return _ratio(counts @ (gold == predicted), counts.sum(1), 0)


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


def column_metric(
    column: TaskColumn, name: str, members: Sequence[int] | None = None
) -> Callable[[Floats, Floats], Floats]:
    """The metric on the column's examples, or on those `members`, given predictions and counts."""
    chosen = np.arange(len(column.gold)) if members is None else np.asarray(members)
    gold, score = np.array(column.gold, float)[chosen], resampled(name)
    parts = [np.asarray(part) for part in scored_apart(column, name, chosen.tolist())]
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
