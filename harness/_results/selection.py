"""Chooses a cell's hyper-parameters by validation score. It never looks at a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from .._contracts.errors import Caveat
from .._contracts.metrics import best_of
from .._contracts.results import Score
from .._plan.run import Run
from .store import Result, ResultStore


@dataclass(frozen=True)
class GridPoint:
    """A cell's runs at one set of hyper-parameters, with the results of those that are done."""

    runs: Sequence[Run]
    results: Sequence[Result]

    @property
    def validation_score(self) -> float | None:
        return validation_score(self.results)

    @property
    def caveats(self) -> list[Caveat]:
        validation = self.runs[0].validation
        if not (validation and self.results) or self.validation_score is not None:
            return []
        text = (
            f"the score on {validation.title} is undefined, so it could not choose: the first "
            "settings or the first epoch were taken."
        )
        return [Caveat(text, "selection")]


def validation_score(results: Sequence[Result]) -> float | None:
    """The mean over seeds of each one's best epoch."""
    seeds = [result.validation_scores for result in results if result.validation_scores]
    return Score.over([epochs[best_of(epochs)] for epochs in seeds]).mean


def load_grid(runs: Sequence[Run], store: ResultStore) -> list[GridPoint]:
    data, grid = runs[0], []
    for _, group in groupby(runs, key=lambda run: run.schedule):
        seeds = list(group)
        # An unsupported cell can share a fingerprint with one that ran.
        stored = (store.load(run.fingerprint, len(data.scored.items)) for run in seeds)
        results = [] if data.unsupported else list(filter(None, stored))
        if results and results[0].deterministic:  # The one run stands for every seed.
            seeds, results = seeds[:1], results[:1]
        grid.append(GridPoint(seeds, results))
    return grid


def choose(grid: Sequence[GridPoint]) -> GridPoint:
    return grid[best_of([point.validation_score for point in grid])]


def describe_choice(
    chosen: Sequence[GridPoint], grids: Sequence[Sequence[GridPoint]]
) -> dict[str, Any]:
    """The cell's `selection` in leaderboard.json, given each fold's chosen point and grid."""
    run = chosen[0].runs[0]
    if run.validation is None:
        return {}
    best_epochs = (1 + best_of(r.validation_scores) for point in chosen for r in point.results)
    return {
        "on": run.cell.select,
        "examples": len(run.validation.items),
        "optimistic": run.cell.select == run.cell.split,
        "epochs": [min(run.schedule.epochs, epoch) for epoch in best_epochs],
        "grid": [_describe(folds) for folds in zip(*grids, strict=True)],
    } | ({"folds": [_settings(point) for point in chosen]} if run.fold else {})


def _describe(folds: Sequence[GridPoint]) -> dict[str, Any]:
    results = [result for point in folds for result in point.results]
    return _settings(folds[0]) | {
        "score": Score.over([point.validation_score for point in folds]).mean,
        "runs": len(results),
        "train_seconds": round(sum(result.cost["train_seconds"] for result in results), 3),
    }


def _settings(point: GridPoint) -> dict[str, Any]:
    schedule = point.runs[0].schedule
    return {"learning_rate": schedule.learning_rate, "batch_size": schedule.batch_size}
