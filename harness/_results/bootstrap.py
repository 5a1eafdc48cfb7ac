"""Is a difference real? The Multi-Bootstrap (Sellam et al., 2022) over seeds and examples."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr, stdtrit

from .._contracts.results import Cell, Difference, TaskColumn, Verdict
from .resampled import Floats, resampled

RESAMPLES = 2_000
ALPHA, POWER = 0.05, 0.8
_COUNTS_AT_ONCE = 250_000


@dataclass(frozen=True)
class Measured:
    """A difference with its standard error, before the correction for multiple tests."""

    value: float
    error: float | None = None
    """Its standard error, which needs two seeds on each side."""
    degrees_of_freedom: float = 1

    @property
    def p(self) -> float:
        if not self.error:
            return float(self.value == 0)
        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.value) / self.error))

    def quantile(self, probability: float) -> float:
        """Of Student's t, times the standard error."""
        return float(stdtrit(self.degrees_of_freedom, probability)) * (self.error or 0)


class Bootstrap:
    """Some cells of one task, all scored on the same resampled examples."""

    def __init__(
        self, column: TaskColumn, cells: Iterable[Cell], members: Sequence[int] | None = None
    ) -> None:
        """With `members`, only those examples count."""
        distinct = {id(cell): np.array(cell.predictions, float) for cell in cells}
        if members is not None:
            distinct = {key: seeds[:, members] for key, seeds in distinct.items()}
            clusters = column.clusters and [column.clusters[index] for index in members]
            column = replace(column, gold=[column.gold[i] for i in members], clusters=clusters)
        self._tables = dict(zip(distinct, _resample(column, list(distinct.values())), strict=True))
        self._clusters = len(set(column.clusters or range(len(column.gold))))

    def difference(self, first: Cell, second: Cell) -> Measured:
        paired = list(first.seeds) == list(second.seeds)
        tables = self._tables[id(first)], self._tables[id(second)]
        return _measure(*tables, self._clusters, paired=paired)

    def clears(self, cell: Cell, score: float) -> bool:
        """Whether the cell's 95% interval lies above `score`."""
        table = self._tables[id(cell)]
        if len(table) == 1:  # The interval then covers the choice of examples alone.
            table = np.repeat(table, 2, axis=0)
        above = _measure(table, np.full_like(table, score), self._clusters, paired=True)
        return above.value > above.quantile(1 - ALPHA / 2)


def judge(family: Sequence[Measured]) -> list[Difference]:
    """With Holm's correction for testing them all."""
    tested = sorted((test.p, place) for place, test in enumerate(family) if test.error is not None)
    corrected, highest = {}, 0.0
    for rank, (p, place) in enumerate(tested):
        corrected[place] = highest = min(1.0, max(highest, p * (len(tested) - rank)))
    return [
        _judge(test, corrected[place], len(tested))
        if place in corrected
        else Difference(value=test.value)
        for place, test in enumerate(family)
    ]


def _judge(measured: Measured, p_holm: float, tests: int) -> Difference:
    value, half = measured.value, measured.quantile(1 - ALPHA / 2)
    verdict: Verdict = "inconclusive" if p_holm >= ALPHA else "better" if value > 0 else "worse"
    return Difference(
        value=value,
        low=value - half,
        high=value + half,
        p=measured.p,
        p_holm=p_holm,
        # At Holm's strictest level. Identical predictions say nothing of what could be detected.
        detectable=measured.quantile(1 - ALPHA / 2 / tests) + measured.quantile(POWER) or None,
        verdict=verdict,
    )


def _resample(column: TaskColumn, predictions: Sequence[Floats]) -> list[Floats]:
    """Per cell, `[seeds, 1 + resamples]`: its score on the real examples, and on each resample."""
    gold = np.array(column.gold, float)

    def score(predicted: Floats, counts: Floats) -> Floats:
        scores: Floats = np.mean([resampled(m)(gold, predicted, counts) for m in column.metrics], 0)
        return scores

    parts = [
        [[score(predicted, counts) for predicted in seeds] for seeds in predictions]
        for counts in _counts(column)
    ]
    return [np.hstack(blocks) for blocks in zip(*parts, strict=True)]


def _counts(column: TaskColumn) -> Iterator[Floats]:
    """How often each example is drawn. A cluster's examples are drawn together."""
    yield np.ones((1, len(column.gold)))
    names, cluster = np.unique(column.clusters or range(len(column.gold)), return_inverse=True)
    random, size = np.random.default_rng(0), len(names)
    at_once = max(1, _COUNTS_AT_ONCE // len(cluster))
    for start in range(0, RESAMPLES, at_once):
        rows = min(at_once, RESAMPLES - start)
        drawn = random.integers(size, size=(rows, size)) + size * np.arange(rows)[:, None]
        counts = np.bincount(drawn.ravel(), minlength=rows * size).reshape(rows, size)
        yield counts[:, cluster].astype(float)


def _measure(ours: Floats, theirs: Floats, clusters: int, *, paired: bool) -> Measured:
    value = round(float(ours[:, 0].mean() - theirs[:, 0].mean()), 12)
    if min(len(ours), len(theirs), clusters) < 2:
        return Measured(value)
    # One seed gives every row the same head and order of examples, so its runs go together.
    sides = [ours - theirs] if paired else [ours, -theirs]
    random, resamples = np.random.default_rng(1), np.arange(1, 1 + RESAMPLES)
    # Drawing all n seeds would understate their variance by (n - 1) / n, so n - 1 are drawn.
    differences = sum(
        side[random.integers(len(side), size=(len(side) - 1, RESAMPLES)), resamples].mean(0)
        for side in sides
    )
    variance = round(float(np.nanvar(differences, ddof=1)), 20)
    if not variance:
        return Measured(value, 0)
    # A variance from a few seeds is itself unsure: Student's t, with Satterthwaite's formula.
    shares = [(side[:, 0].var(ddof=1) / len(side) / variance, len(side) - 1) for side in sides]
    shares.append((max(0, 1 - sum(share for share, _ in shares)), clusters - 1))
    degrees_of_freedom = sum(share for share, _ in shares) ** 2 / sum(s**2 / n for s, n in shares)
    return Measured(value, variance**0.5, float(degrees_of_freedom))
