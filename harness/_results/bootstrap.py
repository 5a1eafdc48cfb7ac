"""Is a difference real? The Multi-Bootstrap (Sellam et al., 2022) over seeds and examples."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._contracts.results import Cell, TaskColumn
from .measured import Measured, Noise
from .resampled import Floats, column_metric
from .verdicts import ALPHA

RESAMPLES = 2_000
_COUNTS_AT_ONCE = 250_000
_REAL, _RESAMPLED, _FOLDS = 0, slice(1, 1 + RESAMPLES), slice(1 + RESAMPLES, None)
"""A cell's table has a line per seed, with its score on the real examples, on each resample of
them, and on each fold."""


class Bootstrap:
    """Some cells of one task, all scored on the same resampled examples."""

    def __init__(
        self, column: TaskColumn, cells: Iterable[Cell], members: Sequence[int] | None = None
    ) -> None:
        """With `members`, only those examples count."""
        distinct = {id(cell): np.array(cell.predictions, float) for cell in cells}
        self._folds = column.fold_count
        if members is not None:
            distinct = {key: seeds[:, members] for key, seeds in distinct.items()}
            column = replace(
                column,
                gold=[column.gold[index] for index in members],
                clusters=column.clusters and [column.clusters[index] for index in members],
                folds=column.folds and [column.folds[index] for index in members],
            )
        self._tables = dict(zip(distinct, _resample(column, list(distinct.values())), strict=True))
        self._examples = len(column.gold)
        self._clusters = len(set(column.clusters or range(self._examples)))

    def difference(self, first: Cell, second: Cell) -> Measured:
        cells = (first, second)
        # A cell with nothing random in it would give every seed the same predictions.
        seeds = max([len(cell.seeds) for cell in cells if not cell.deterministic], default=2)
        tables = [np.repeat(self._tables[id(c)], seeds if c.deterministic else 1, 0) for c in cells]
        paired = first.deterministic or second.deterministic or [*first.seeds] == [*second.seeds]
        return self._measure(*tables, paired=paired, cells=cells)

    def clears(self, cell: Cell, score: float) -> bool:
        """Whether the cell's 95% interval lies above `score`."""
        table = self._tables[id(cell)]
        if len(table) == 1:  # The interval then covers the choice of examples alone.
            table = np.repeat(table, 2, axis=0)
        above = self._measure(table, np.full_like(table, score), paired=True, cells=[cell])
        return above.value > above.quantile(1 - ALPHA / 2)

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
        for side, (within, _) in zip(by_fold, list(variances), strict=True) if staged else ():
            # A stage moves all of its seed's folds together, so only the seeds' means show it.
            variances.append((of_stage := max(0, _of_mean(side.mean(1)) - within), len(side) - 1))
            of_runs += of_stage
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


def _resample(column: TaskColumn, predictions: Sequence[Floats]) -> list[Floats]:
    """Each cell's table."""
    metrics = [column_metric(column, name) for name in column.metrics]

    def score(predicted: Floats, counts: Floats) -> Floats:
        scores: Floats = np.mean([metric(predicted, counts) for metric in metrics], 0)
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
    if column.folds:
        yield (np.unique(column.folds)[:, None] == column.folds).astype(float)
