"""Checks that a cell's numbers follow from its predictions, as an edited file's may not."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from .._contracts.metrics import METRICS, PLUGGED
from .._contracts.results import NORMALISED, Cell, Score, TaskColumn
from .resampled import column_metric
from .scores import group_members

_GRID_POINT = ("learning_rate", "batch_size", "runs", "train_seconds")


def find_fault(cell: Cell, column: TaskColumn) -> str | None:
    """How the cell contradicts itself, if it does."""
    return _missing_part(cell, column) or _wrong_score(cell, column)


def _missing_part(cell: Cell, column: TaskColumn) -> str | None:
    metrics = {*column.metrics, *([NORMALISED] if cell.normalised_predictions else [])}
    if len(cell.seeds) != len(cell.predictions) or set(cell.metrics) != metrics:
        return "it lacks a seed's predictions, or a metric"
    if cell.status == "complete" and not cell.seeds:
        return "it has no seed"
    every_seed = (*cell.predictions, *cell.normalised_predictions)
    if any(len(predicted) != len(column.gold) for predicted in every_seed):
        return "it lacks predictions for some examples"
    groups = cell.groups
    if groups.keys() != group_members(column).keys() or any(
        scores.keys() != cell.metrics.keys() for scores in groups.values()
    ):
        return "it lacks the scores of a group"
    if {len(cell.recall), len(cell.answers_changed)} - {0, len(cell.seeds)}:
        return "it lacks a seed's recall, or its share of changed answers"
    if cell.seeds and not cell.cost.get("train_seconds"):
        return "it lacks its training time"
    if not all(
        _has_numbers(stage, ["seconds"]) and "fingerprint" in stage for stage in cell.stages
    ):
        return "a pretraining stage lacks its time or its fingerprint"
    if not all(_has_numbers(point, _GRID_POINT) for point in cell.selection.get("grid") or ()):
        return "a point of its grid lacks its settings or its time"
    if len(cell.losses.get("step", ())) != len(cell.losses.get("loss", ())):
        return "its loss curve is incomplete"
    return None


def _has_numbers(record: object, names: Sequence[str]) -> bool:
    return isinstance(record, Mapping) and all(
        isinstance(record.get(n), int | float) for n in names
    )


def _wrong_score(cell: Cell, column: TaskColumn) -> str | None:
    numbers = [x for score in cell.metrics.values() for x in (score.mean, score.sd, *score.scores)]
    numbers += [x for values in (*cell.predictions, *cell.cost.values()) for x in values]
    if not all(math.isfinite(x) for x in numbers if x is not None):
        return "a score, a cost or a prediction is NaN"
    gold = np.array(column.gold, float)
    predictions = np.array(cell.predictions, float).reshape(len(cell.seeds), len(gold))
    normalised = np.array(cell.normalised_predictions, float)
    parts = [("", cell.metrics, list(range(len(gold))))]
    parts += [(f" on {name}", cell.groups[name], m) for name, m in group_members(column).items()]
    for where, stored, members in parts:
        once = np.ones((1, len(members)))
        for name, score in stored.items():
            if name not in (*METRICS, *PLUGGED, NORMALISED):
                continue  # A leaderboard opens without the plugin whose metric it has.
            metric, seeds = ("accuracy", normalised) if name == NORMALISED else (name, predictions)
            compute = column_metric(column, metric, members)
            again = [compute(seed[members], once)[0] for seed in seeds]
            if not _agree(score, Score.over([None if np.isnan(x) else float(x) for x in again])):
                return f"its {name}{where} does not follow from its predictions"
    return None


def _agree(first: Score, second: Score) -> bool:
    a, b = (np.array([score.mean, score.sd, *score.scores], float) for score in (first, second))
    return a.shape == b.shape and np.allclose(a, b, atol=1e-6, equal_nan=True)
