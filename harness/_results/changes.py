"""The scored examples that a method fixed or broke."""

from collections.abc import Sequence

import numpy as np

from .._contracts.answers import name_answer
from .._contracts.results import Change, Changes
from .._contracts.tasks import Shape
from .._plan.run import Run
from .._store.results import Result
from .retrieved import retrieved_texts

_SHOWN, _DESCRIPTIONS_SHOWN = 8, 4
_REGRESSION_CHANGE = 0.25
"""For regression, the share of the labels' SD by which the mean error must move."""

Predictions = Sequence[Sequence[float]]


def find_changes(run: Run, results: Sequence[Result], baseline: Predictions) -> Changes:
    """An example is fixed if most seeds get it right, and most of the baseline's do not."""
    ours = [result.predictions for result in results]
    gold = np.array([example.label for example in run.data.scored.items], float)
    if run.cell.setup.shape is Shape.REGRESSION:
        gain = np.abs(baseline - gold).mean(0) - np.abs(ours - gold).mean(0)
        changed = np.abs(gain) > _REGRESSION_CHANGE * gold.std()
    else:
        before, after = (gold == baseline).mean(0), (gold == ours).mean(0)
        gain, changed = after - before, (before > 0.5) != (after > 0.5)
    order = [index for index in np.argsort(-np.abs(gain), kind="stable") if changed[index]]
    fixed, broken = ([index for index in order if sign * gain[index] > 0] for sign in (1, -1))

    def change(index: int) -> Change:
        example = run.data.scored.items[index]
        names = run.cell.setup.task.labels or example.choices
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
