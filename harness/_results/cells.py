"""Makes a cell of an experiment's runs: it chooses a point of the grid, and joins the folds."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._contracts.answers import count_words
from .._contracts.errors import Caveat
from .._contracts.hashing import digest
from .._contracts.metrics import best_of
from .._contracts.reporting import Line
from .._contracts.results import Cell, Score, TaskColumn, count
from .bootstrap import ALPHA, Measured
from .notes import run_notes
from .result import COSTS, Description, Note, Result

_POINTS_PER_CURVE = 50

Value = TypeVar("Value")
Point = Sequence[Result]
"""The runs of one fold at one point of the grid, by seed."""


def make_cell(description: Description, runs: Sequence[Result], seeds: int) -> Cell:
    """Of that many seeds, without its metrics. Each run has this experiment's description alone.

    It is complete only when all of its grid is, or the rows' searches would differ.
    """
    cell, column, folds = description.cell, description.column, description.column.fold_count or 1
    asked = sorted((run for run in runs if run.seed < seeds * folds), key=lambda run: run.seed)
    grids = [
        [_point(asked, fold, folds, point) for point in description.grid] for fold in range(folds)
    ]
    # Each fold chooses its own point, so that no choice has seen the examples that it scores.
    places = [best_of([_validation_score(point) for point in grid]) for grid in grids]
    chosen = [grid[place] for grid, place in zip(grids, places, strict=True)]
    points = [description.grid[place] for place in places]
    by_seed = _by_seed(chosen)

    every_point = [point for grid in grids for point in grid]
    done = sum(map(len, every_point))
    wanted = sum(1 if point and point[0].deterministic else seeds for point in every_point)
    settings = {**cell.settings, **_settings(points[0])}
    if by_seed and all(run.deterministic for run in by_seed[0]):
        settings["deterministic"] = True
    cell = replace(
        _with_runs(cell, column, by_seed),
        status="complete" if done == wanted else "incomplete",
        reason=None if done == wanted else f"{done} of {wanted} runs are done.",
        settings=settings,
        selection=cell.selection and _selection(description, grids, chosen, points),
    )
    notes: list[Note] = [caveat for seed in by_seed for run in seed for caveat in run.caveats]
    if by_seed:
        notes += _selection_notes(description, chosen, points)
        notes += run_notes(description, cell, by_seed[0])
    return with_notes(cell, notes)


def with_notes(cell: Cell, notes: Sequence[Note]) -> Cell:
    return replace(
        cell,
        method_notes=list(dict.fromkeys([*cell.method_notes, *map(str, notes)])),
        caveats=[*cell.caveats, *(note for note in notes if isinstance(note, Caveat))],
    )


def _point(runs: Sequence[Result], fold: int, folds: int, point: tuple[float, int]) -> Point:
    own = [run for run in runs if run.seed % folds == fold and run.point == point]
    return own[:1] if own and own[0].deterministic else own


def _validation_score(point: Point) -> float | None:
    """The mean over seeds of each one's best epoch. No choice looks at a prediction."""
    seeds = [run.validation_scores for run in point if run.validation_scores]
    return Score.over([epochs[best_of(epochs)] for epochs in seeds]).mean


def _by_seed(chosen: Sequence[Point]) -> list[list[Result]]:
    """For each seed that every fold has finished, each fold's run."""
    folds = [{run.seed // len(chosen): run for run in point} for point in chosen]
    return [[fold[seed] for fold in folds] for seed in folds[0] if all(seed in f for f in folds)]


def _settings(point: tuple[float, int]) -> dict[str, Any]:
    return {"learning_rate": point[0], "batch_size": point[1]}


def _selection(
    description: Description,
    grids: Sequence[Sequence[Point]],
    chosen: Sequence[Point],
    points: Sequence[tuple[float, int]],
) -> dict[str, Any]:
    """The cell's `selection` in leaderboard.json."""
    cell, grid = description.cell, []
    for point, *folds in zip(description.grid, *grids, strict=True):
        seconds = [run.cost["train_seconds"] for fold in folds for run in fold]
        score = Score.over([_validation_score(fold) for fold in folds]).mean
        outcome = {"score": score, "runs": len(seconds), "train_seconds": round(sum(seconds), 3)}
        grid.append(_settings(point) | outcome)
    runs = [run for point in chosen for run in point]
    epochs = [min(cell.settings["epochs"], 1 + best_of(run.validation_scores)) for run in runs]
    by_fold = {"folds": list(map(_settings, points))} if description.column.folds else {}
    return {**cell.selection, "epochs": epochs, "grid": grid, **by_fold}


def _selection_notes(
    description: Description, chosen: Sequence[Point], points: Sequence[tuple[float, int]]
) -> Iterator[Note]:
    if len(description.grid) > 1:
        choices = (
            f"learning rate {rate:g}, batch {size}"
            + (f" in {count(folds, 'fold')}" if description.column.folds else "")
            for (rate, size), folds in Counter(points).most_common()
        )
        yield f"for {description.column.title}, chose {'; '.join(choices)}."
    if description.cell.selection and None in map(_validation_score, chosen):
        yield Caveat(
            f"the score on {description.validation_title} is undefined, so it could not choose: "
            "the first settings or the first epoch were taken.",
            "selection",
        )


def _with_runs(cell: Cell, column: TaskColumn, by_seed: Sequence[Sequence[Result]]) -> Cell:
    """The cell with each seed's answers, costs and stages."""

    def joined(part: Callable[[Result], Sequence[Value]]) -> list[list[Value]]:
        seeds = [join_folds(column, list(map(part, folds))) for folds in by_seed]
        return seeds if all(seeds) else []

    def scores(name: str) -> list[list[float]]:
        return joined(lambda run: run.scores[name])

    if not (runs := [run for folds in by_seed for run in folds]):
        return replace(cell, cost=_costs([]), losses={"step": [], "loss": []})
    trainings = [{k: v for k, v in run.identity.items() if k != "scored"} for run in by_seed[0]]
    curve, terms = loss_curve(runs), loss_curve(runs, term=True)
    recalls = joined(lambda run: run.descriptions[0].recall)
    changed = [_mean([run.answers_changed for run in folds]) for folds in by_seed]
    stages = [_join_stages([run.stages for run in folds], sum) for folds in by_seed]
    return replace(
        cell,
        training=digest(trainings if column.folds else trainings[0]),
        seeds=[folds[0].seed // len(folds) for folds in by_seed],
        runs=[run.fingerprint for run in runs],
        predictions=joined(lambda run: run.predictions),
        normalised_predictions=joined(lambda run: run.normalised_predictions),
        example_scores={name: scores(name) for name in runs[0].scores},
        answers=_answer_statistics(by_seed) if runs[0].answers else {},
        forgetting_interval=_forgetting_interval([folds[0].stages for folds in by_seed]),
        cost=_costs(by_seed),
        stages=[stage | {"seeds": len(by_seed)} for stage in _join_stages(stages, fmean)],
        losses={"step": curve.x, "loss": [round(loss, 4) for loss in curve.y]}
        | ({"term": [round(term, 4) for term in terms.y]} if terms.y else {}),
        recall=[round(_mean(seed) or 0, 6) for seed in recalls],
        answers_changed=[] if None in changed else [share or 0 for share in changed],
    )


def _answer_statistics(by_seed: Sequence[Sequence[Result]]) -> dict[str, list[float]]:
    seeds = [[answer for run in folds for answer in run.answers] for folds in by_seed]
    totals = {
        "words": [sum(map(count_words, answers)) for answers in seeds],
        "empty": [answers.count("") for answers in seeds],
        "cut": [sum(run.answers_cut for run in folds) for folds in by_seed],
    }
    return {name: [round(n / len(seeds[0]), 6) for n in own] for name, own in totals.items()}


def _forgetting_interval(seeds: Sequence[Sequence[Mapping[str, Any]]]) -> list[float]:
    """Given each seed's stages. With one seed, it covers the choice of texts alone."""
    by_stage = [[stage.get("general_rises", []) for stage in stages] for stages in seeds]
    if not all(stages and all(stages) for stages in by_stage):
        return []
    rises = np.sum(by_stage, axis=1)  # [seeds, texts]
    means = [own for own in (rises.mean(0), rises.mean(1)) if len(own) > 1]
    variances = [(float(own.var(ddof=1)) / len(own), len(own) - 1) for own in means]
    measured = Measured.of(float(rises.mean()), variances, cautious=True)
    half = measured.quantile(1 - ALPHA / 2)
    return [round(measured.value + side * half, 5) for side in (-1, 1)]


def join_folds(column: TaskColumn, folds: Sequence[Sequence[Value]]) -> list[Value]:
    """Each fold's values for its own examples, in the column's order. Empty if a fold has none."""
    if not column.folds:
        return list(folds[0])
    values = list(map(iter, folds))
    return [next(values[fold]) for fold in column.folds] if all(folds) else []


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _costs(by_seed: Sequence[Sequence[Result]]) -> dict[str, list[int | float]]:
    """A seed takes the time of all its folds, and the memory of the largest."""
    runs, costs = [run for folds in by_seed for run in folds], {}
    for name in (*COSTS, "trainable_parameters"):
        if all(name in run.cost for run in runs):
            values = [[run.cost[name] for run in folds] for folds in by_seed]
            costs[name] = [sum(v) if name.endswith("seconds") else max(v) for v in values]
    on_gpu = [max(run.cost.get("runs_on_gpu", 1) for run in folds) for folds in by_seed]
    return costs | ({"runs_on_gpu": on_gpu} if max(on_gpu, default=1) > 1 else {})


def _join_stages(
    runs: Sequence[Sequence[Mapping[str, Any]]], time: Callable[[list[float]], float]
) -> list[dict[str, Any]]:
    """One report for each stage, from those of several folds or seeds, which may share it."""
    stages = []
    for reports in zip(*runs, strict=True):
        distinct = {report["fingerprint"]: report for report in reports}.values()
        stage = {**reports[0], "seconds": time([report["seconds"] for report in distinct])}
        stage.pop("general_rises", None)
        stage.pop("preparing_seconds", None)
        for name in ("epochs", "capped", "runs_on_gpu"):
            if values := [report[name] for report in distinct if name in report]:
                stage[name] = max(values)
        for name in ("held_out_loss", "general_loss"):
            if all(report.get(name) for report in distinct):
                stage[name] = {key: fmean(r[name][key] for r in distinct) for key in stage[name]}
        stages.append(stage)
    return stages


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
