"""Lines through the seeds' stored runs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._contracts.reporting import Line
from .store import Result

_POINTS_PER_CURVE = 50


def loss_curve(results: Sequence[Result], *, term: bool = False) -> Line:
    """Averaged in windows, since a single batch's loss is mostly noise.

    With `term`, it is the injector's own term of the loss, and not the task's.
    """
    curves = [r.loss_terms if term else r.losses for r in results]
    shortest = min(map(len, curves), default=0)  # Folds can differ by a step.
    losses = np.array([curve[:shortest] for curve in curves])  # [seeds, steps]
    if not losses.size:
        return Line(x=[], y=[])
    steps = np.arange(losses.shape[1])
    windows = np.array_split(steps, min(_POINTS_PER_CURVE, -(-len(steps) // 10)))
    means = np.transpose([losses[:, window].mean(axis=1) for window in windows])
    return over_seeds([int(window[-1]) + 1 for window in windows], means)


def over_seeds(x: Sequence[float], seeds: ArrayLike) -> Line:
    values = np.asarray(seeds)
    sd = values.std(axis=0, ddof=1).tolist() if len(values) > 1 else None
    return Line(x=list(x), y=values.mean(axis=0).tolist(), sd=sd)
