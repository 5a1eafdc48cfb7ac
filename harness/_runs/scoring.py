"""Scores stored predictions, and gathers them into a leaderboard."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import product
from pathlib import Path

from .._hashing import digest
from .._leaderboard.assessment import assess
from .._leaderboard.board import Cell, Leaderboard, Score, Status, TaskColumn
from .._leaderboard.metrics import METRICS
from .._own.naming import short_name
from .changes import find_changes
from .curves import loss_curve
from .job import Job
from .notes import data_notes, describe_point, method_notes
from .plan import Plan
from .selection import Trial, choose, describe_choice
from .store import Store


def build_leaderboard(
    plan: Plan, grids: Sequence[Sequence[Job]], store: Store, failures: Mapping[str, str]
) -> Leaderboard:
    columns = {grid[0].cell.protocol.key: _column(grid[0]) for grid in grids}
    cells: list[Cell] = []
    changes, baselines = {}, dict[tuple[str, str], Cell]()
    environments: dict[str, Mapping[str, object]] = {}
    for grid in grids:
        trials = [Trial.load(job, store) for job in grid]
        chosen = choose(trials)
        cells.append(cell := _cell(chosen, trials, columns[grid[0].cell.protocol.key], failures))
        environments |= {digest(one.environment): one.environment for one in chosen.results}
        # A model's baseline comes before its other rows.
        baseline = baselines.setdefault((cell.model, cell.task), cell)
        if baseline is not cell and baseline.status == cell.status == "complete":
            changes[cell.key] = find_changes(chosen.job, chosen.results, baseline.predictions)
    board = Leaderboard(
        preset=plan.preset,
        device=plan.device.kind,
        precision=plan.device.precision,
        seeds=list(plan.seeds),
        environments=list(environments.values()),
        tasks=columns,
        cells=cells,
        changes=changes,
    )
    return assess(board)


def score_subset(
    column: TaskColumn, predictions: Sequence[Sequence[float]], subset: Iterable[int]
) -> dict[str, Score]:
    """Each metric over the seeds' predictions, on these examples alone."""
    subset = list(subset)
    gold = [column.gold[index] for index in subset]
    seeds = [[own[index] for index in subset] for own in predictions]
    return {
        name: Score.over([METRICS[name].score(gold, predicted) for predicted in seeds])
        for name in column.metrics
    }


def _column(job: Job) -> TaskColumn:
    task, examples = job.cell.protocol.task, job.scored.items
    groups = [example.group for example in examples]
    # Numbered, since a cluster's name may be text from the data.
    numbers: dict[object, int] = {}
    names = [index if e.cluster is None else e.cluster for index, e in enumerate(examples)]
    clusters = [numbers.setdefault(name, len(numbers)) for name in names]
    return TaskColumn(
        title=task.title,
        shape=task.shape,
        metrics=task.metrics,
        labels=task.labels,
        split=job.cell.protocol.split,
        digest=job.scored.digest,
        gold=[example.label for example in examples if example.label is not None],
        groups=groups if any(groups) else None,
        clusters=clusters if len(numbers) < len(examples) else None,
    )


def _cell(
    chosen: Trial, trials: Sequence[Trial], column: TaskColumn, failures: Mapping[str, str]
) -> Cell:
    job, results = chosen.job, chosen.results
    cell, protocol = job.cell, job.cell.protocol
    injector, retriever = cell.method.injector, cell.method.retriever
    status, reason = _status(trials, failures)
    curve = loss_curve(results)
    predictions = [result.predictions for result in results]
    groups: dict[str, list[int]] = {}
    for index, group in enumerate(column.groups or ()):
        if group:
            groups.setdefault(group, []).append(index)
    sizes = {
        "train_examples": len(job.train.items),
        "auxiliary_examples": sum(len(extra.items) for extra in job.auxiliary),
    }
    return Cell(
        row=cell.row,
        method=cell.method.label,
        model=cell.model.name,
        injector=injector.name,
        options=injector.options,
        retriever=retriever.name if retriever else None,
        retriever_options=retriever.options if retriever else {},
        knowledge="+".join(Path(name).name for name in job.context.sources) or None,
        control=cell.method.control,
        task=protocol.key,
        shape=protocol.shape,
        trained_on=short_name(protocol.trained_on),
        training=digest(job.training),
        settings=asdict(job.schedule) | sizes | {"batches": job.plan.request.batches},
        status=status,
        reason=reason,
        examples=len(column.gold),
        seeds=[result.seed for result in results],
        metrics=score_subset(column, predictions, range(len(column.gold))),
        groups={name: score_subset(column, predictions, groups[name]) for name in sorted(groups)},
        cost={
            name: [result.cost[name] for result in results]
            for name in ("train_seconds", "score_seconds", "peak_memory_bytes", "parameters")
        },
        stages=results[0].stages if results else [],
        runs=[result.fingerprint for result in results],
        predictions=predictions,
        notes=[] if job.unsupported else list(data_notes(job)),
        method_notes=[] if job.unsupported else [*method_notes(job, results), *chosen.warnings],
        selection=describe_choice(chosen, trials),
        losses={"step": curve.x, "loss": [round(loss, 4) for loss in curve.y]},
        digests={cell.model.name: job.weights[0]} | {one.title: one.digest for one in job.data},
    )


def _status(trials: Sequence[Trial], failures: Mapping[str, str]) -> tuple[Status, str | None]:
    """A cell is complete only when all of its grid is, or the rows' searches would differ."""
    job = trials[0].job
    if job.unsupported:
        return "unsupported", job.unsupported
    seeds = job.plan.seeds
    failed: dict[str, list[str]] = {}
    for trial, seed in product(trials, seeds):
        if reason := failures.get(trial.job.fingerprint(seed)):
            where = f"At {describe_point(trial.job.schedule)}: " if len(trials) > 1 else ""
            failed.setdefault(where + reason, []).append(str(seed))
    if failed:
        return "failed", " ".join(f"{why} (seed {', '.join(by)})" for why, by in failed.items())
    done, runs = sum(len(trial.results) for trial in trials), len(trials) * len(seeds)
    if done < runs:
        return "incomplete", f"{done} of {runs} runs are done."
    return "complete", None
