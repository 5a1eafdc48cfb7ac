"""The scored examples that a method fixed or broke."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._contracts.metrics import name_answer
from .._contracts.results import Cell, Change, Changes, TaskColumn
from .._contracts.tasks import Shape
from .._plan.run import Run
from .resampled import Floats
from .retrieved import retrieved_texts
from .store import Result

_SHOWN, _DESCRIPTIONS_SHOWN = 8, 4
_REGRESSION_CHANGE = 0.25
"""For regression, the share of the labels' SD by which the mean error must move."""

Predictions = Sequence[Sequence[float]]


def find_changes(run: Run, results: Sequence[Result], baseline: Predictions) -> Changes:
    """The clearest are those with the largest change in the share of seeds that are right."""
    ours = [result.predictions for result in results]
    gold = np.array([example.label for example in run.scored.items], float)
    if run.cell.shape is Shape.REGRESSION:
        gain = np.abs(baseline - gold).mean(0) - np.abs(ours - gold).mean(0)
        changed = np.abs(gain) > _REGRESSION_CHANGE * gold.std()
    else:
        gain = _gain(gold, ours, baseline)
        changed = gain != 0
    order = [index for index in np.argsort(-np.abs(gain), kind="stable") if changed[index]]
    fixed, broken = ([index for index in order if sign * gain[index] > 0] for sign in (1, -1))

    def change(index: int) -> Change:
        example = run.scored.items[index]
        names = run.cell.task.labels or example.choices
        return Change(
            text=example.query,
            gold=name_answer(gold[index], names),
            before=[name_answer(seed[index], names) for seed in baseline],
            after=[name_answer(seed[index], names) for seed in ours],
            retrieved=retrieved_texts(run, results[0], index)[:_DESCRIPTIONS_SHOWN],
        )

    return Changes(
        fixed=len(fixed),
        broken=len(broken),
        clearest_fixed=list(map(change, fixed[:_SHOWN])),
        clearest_broken=list(map(change, broken[:_SHOWN])),
    )


def recounted(changes: Changes, column: TaskColumn, cell: Cell, baseline: Cell) -> Changes:
    """An example counts by its change in the share of seeds that are right.

    So the two counts differ by the difference in accuracy, however many seeds there are.
    """
    if column.shape == Shape.REGRESSION:
        return changes
    gain = _gain(np.array(column.gold, float), cell.predictions, baseline.predictions)
    net, least = round(gain.sum()), round(min(gain.clip(0).sum(), (-gain).clip(0).sum()))
    return replace(changes, fixed=least + max(net, 0), broken=least - min(net, 0))


def _gain(gold: Floats, ours: Predictions, baseline: Predictions) -> Floats:
    gain: Floats = (gold == ours).mean(0) - (gold == baseline).mean(0)
    return gain
