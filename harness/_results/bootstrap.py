"""How noisy is a difference? The Multi-Bootstrap (Sellam et al., 2022) over seeds and examples."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from scipy.special import stdtr, stdtridf, stdtrit

from .._contracts.results import Cell, TaskColumn
from .resampled import Floats, cell_metric

ALPHA = 0.05
RESAMPLES = 2_000
_COUNTS_AT_ONCE = 250_000
_REAL, _RESAMPLED, _FOLDS = 0, slice(1, 1 + RESAMPLES), slice(1 + RESAMPLES, None)
"""A cell's table has a line per seed, with its score on the real examples, on each resample of
them, and on each fold."""


@dataclass(frozen=True, kw_only=True)
class Noise:
    """The variance of a difference, divided by what would shrink each part of it."""

    of_examples: float
    of_seeds: float
    of_either: float
    """From the luck of one run on one example, which more seeds or more examples average out."""
    seeds: int
    examples: int
    folds: int = 1


@dataclass(frozen=True)
class Measured:
    """A difference with its standard error, before the correction for multiple tests."""

    value: float
    error: float | None = None
    """Its standard error, which needs folds, or two seeds on each side that is random."""
    degrees_of_freedom: float = 1
    noise: Noise | None = None

    @classmethod
    def of(
        cls,
        value: float,
        variances: Iterable[tuple[float, float]],
        noise: Noise | None = None,
        *,
        cautious: bool = False,
    ) -> "Measured":
        """From independent variances, each with its degrees of freedom.

        `cautious` is for a variance from very few seeds that may be most of the total. When that
        comes out low by luck, Satterthwaite's formula is too confident, and Banerjee's is not.
        """
        parts = [(variance, n) for variance, n in variances if round(variance, 20) > 0]
        if not (total := sum(variance for variance, _ in parts)):
            return cls(value, 0)
        if cautious:
            squared = (
                sum(stdtrit(n, 1 - ALPHA / 2) ** 2 * variance for variance, n in parts) / total
            )
            return cls(value, total**0.5, float(stdtridf(1 - ALPHA / 2, squared**0.5)), noise)
        # A variance from a few seeds is itself unsure: Student's t, with Satterthwaite's formula.
        return cls(value, total**0.5, 1 / sum((v / total) ** 2 / n for v, n in parts), noise)

    @property
    def p(self) -> float:
        if not self.error:
            return float(self.value == 0)
        return float(2 * stdtr(self.degrees_of_freedom, -abs(self.value) / self.error))

    def quantile(self, probability: float) -> float:
        """Of Student's t, times the standard error."""
        return float(stdtrit(self.degrees_of_freedom, probability)) * (self.error or 0)


def average(differences: Sequence[Measured]) -> Measured:
    """The mean of differences on separate tasks."""
    value = round(fmean(each.value for each in differences), 12)
    if any(each.error is None for each in differences):
        return Measured(value)
    count = len(differences)
    return Measured.of(
        value, ((((each.error or 0) / count) ** 2, each.degrees_of_freedom) for each in differences)
    )


class Bootstrap:
    """Some cells of one task, all scored on the same resampled examples."""

    def __init__(
        self, column: TaskColumn, cells: Iterable[Cell], members: Sequence[int] | None = None
    ) -> None:
        """With `members`, only those examples count."""
        members = range(len(column.gold)) if members is None else members
        clusters = [column.clusters[index] if column.clusters else index for index in members]
        folds = [column.folds[index] for index in members] if column.folds else []
        metrics = {
            id(cell): [cell_metric(column, cell, name, members) for name in column.metrics]
            for cell in cells
        }
        blocks: dict[int, list[Floats]] = {key: [] for key in metrics}
        for counts in _counts(clusters, folds):
            for key, own in metrics.items():
                blocks[key].append(np.mean([metric(counts) for metric in own], 0))
        self._tables = {key: np.hstack(own) for key, own in blocks.items()}
        self._folds, self._examples = column.fold_count, len(members)
        self._clusters = len(set(clusters))

    def difference(self, first: Cell, second: Cell) -> Measured:
        cells = (first, second)
        # A cell with nothing random in it would give every seed the same predictions.
        seeds = max([len(cell.seeds) for cell in cells if not cell.deterministic], default=2)
        tables = [np.repeat(self._tables[id(c)], seeds if c.deterministic else 1, 0) for c in cells]
        paired = first.deterministic or second.deterministic or [*first.seeds] == [*second.seeds]
        return self._measure(*tables, paired=paired, cells=cells)

    def interval(self, cell: Cell) -> tuple[float, float]:
        """The 95% interval of the cell's score."""
        table = self._tables[id(cell)]
        if len(table) == 1:  # The interval then covers the choice of examples alone.
            table = np.repeat(table, 2, axis=0)
        score = self._measure(table, np.zeros_like(table), paired=True, cells=[cell])
        half = score.quantile(1 - ALPHA / 2)
        return score.value - half, score.value + half

    def clears(self, cell: Cell, score: float) -> bool:
        return round(self.interval(cell)[0] - score, 9) > 0

    def _measure(
        self, ours: Floats, theirs: Floats, *, paired: bool, cells: Sequence[Cell]
    ) -> Measured:
        value = round(float(ours[:, _REAL].mean() - theirs[:, _REAL].mean()), 12)
        seeds = min(len(ours), len(theirs))
        # In older leaderboards all seeds share a stage, whose luck therefore cannot be seen.
        staged = any("seeds" in stage for cell in cells for stage in cell.stages)
        folds = None if all(cell.deterministic for cell in cells) else self._folds
        # A seed's folds share its stage, so they cannot show that stage's luck.
        if self._clusters < 2 or (seeds < 2 and (staged or not folds)):
            return Measured(value)
        # One seed gives every row the same head and order of examples, so its runs go together.
        sides = [ours - theirs] if paired else [ours, -theirs]
        if folds:
            return self._across_folds(value, sides, folds, staged=staged)
        random, resamples = np.random.default_rng(1), np.arange(1, 1 + RESAMPLES)
        # Drawing all n seeds would understate their variance by (n - 1) / n, so n - 1 are drawn.
        differences = sum(
            side[random.integers(len(side), size=(len(side) - 1, RESAMPLES)), resamples].mean(0)
            for side in sides
        )
        if not (total := round(float(np.nanvar(differences, ddof=1)), 20)):
            return Measured(value, 0)
        variances = [(_of_mean(side[:, _REAL]), len(side) - 1) for side in sides]
        of_runs = sum(variance for variance, _ in variances)
        variances.append((max(0, total - of_runs), self._clusters - 1))
        of_examples, luck = _example_variance(sides)
        of_seeds = max(0, of_runs - luck)
        noise = Noise(
            of_examples=of_examples,
            of_seeds=of_seeds,
            of_either=max(0, total - of_examples - of_seeds),
            seeds=seeds,
            examples=self._examples,
        )
        return replace(Measured.of(value, variances, noise, cautious=staged), error=total**0.5)

    def _across_folds(
        self, value: float, sides: Sequence[Floats], folds: int, *, staged: bool
    ) -> Measured:
        """Each run has its own seed, but all folds share their data (Nadeau and Bengio, 2003)."""
        defined = np.isfinite(np.vstack(sides)[:, _FOLDS]).all(0)
        if (count := int(defined.sum())) < 2:
            return Measured(value)
        by_fold = [side[:, _FOLDS][:, defined] for side in sides]
        variances = [(_of_mean(side) / count, count * (len(side) - 1)) for side in by_fold]
        of_runs = sum(variance for variance, _ in variances)
        of_examples, luck = _example_variance(sides)
        # Folds can differ by more than their seeds and examples explain, through their training.
        between = _of_mean(np.sum([side.mean(0) for side in by_fold], 0))
        of_training = max(0, between - of_runs - of_examples)
        if staged:
            # A stage moves all of its seed's folds together, so only the seeds' means show it. That
            # they agree may be luck, so all of this variance has the seeds' degrees of freedom.
            variances = [
                (max(within, _of_mean(side.mean(1))), len(side) - 1)
                for side, (within, _) in zip(by_fold, variances, strict=True)
            ]
            of_runs = sum(variance for variance, _ in variances)
        sharing, seeds = 1 + folds / (folds - 1), min(map(len, sides))
        # With one seed, only the spread of the folds shows the luck of a run.
        variances.append((sharing * of_examples, self._clusters - 1 if seeds > 1 else count - 1))
        variances.append((sharing * of_training, count - 1))
        noise = Noise(
            of_examples=sharing * (of_examples + of_training),
            of_seeds=max(0, of_runs - luck),
            of_either=min(luck, of_runs),
            seeds=seeds,
            examples=self._examples,
            folds=count,
        )
        # Nor can one seed say which part of the variance more seeds would remove.
        return Measured.of(value, variances, noise if seeds > 1 else None, cautious=staged)


def _of_mean(scores: Floats) -> float:
    """The variance of the mean of the lines, averaged over any columns. One line shows none."""
    return float(np.nanmean(scores.var(0, ddof=1))) / len(scores) if len(scores) > 1 else 0


def _example_variance(sides: Sequence[Floats]) -> tuple[float, float]:
    """What the choice of examples adds: for any seed, and through the luck of these seeds."""
    luck = sum(_of_mean(side[:, _RESAMPLED] - side[:, _REAL, None]) for side in sides)
    observed = np.nanvar(np.sum([side[:, _RESAMPLED].mean(0) for side in sides], 0), ddof=1)
    return max(0, float(observed) - luck), luck


def _counts(clusters: Sequence[int], folds: Sequence[int]) -> Iterator[Floats]:
    """How often each example is drawn. A cluster's examples are drawn together."""
    yield np.ones((1, len(clusters)))
    names, cluster = np.unique(clusters, return_inverse=True)
    random, size = np.random.default_rng(0), len(names)
    at_once = max(1, _COUNTS_AT_ONCE // len(cluster))
    for start in range(0, RESAMPLES, at_once):
        rows = min(at_once, RESAMPLES - start)
        drawn = random.integers(size, size=(rows, size)) + size * np.arange(rows)[:, None]
        counts = np.bincount(drawn.ravel(), minlength=rows * size).reshape(rows, size)
        yield counts[:, cluster].astype(float)
    if folds:
        yield (np.unique(folds)[:, None] == folds).astype(float)
