"""Scores stored predictions, and gathers them into a leaderboard."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from .._hashing import digest
from .._leaderboard.board import Cell, Leaderboard, Score, Status, TaskColumn
from .._leaderboard.metrics import METRICS
from .job import Job
from .notes import data_notes, method_notes
from .plan import Plan
from .store import Result, Store


def build_leaderboard(
    plan: Plan, jobs: Sequence[Job], store: Store, failures: Mapping[str, str]
) -> Leaderboard:
    columns = {job.cell.protocol.name: _column(job) for job in jobs}
    cells = []
    environments: dict[str, Mapping[str, object]] = {}
    for job in jobs:
        stored = [store.load(job.fingerprint(seed)) for seed in plan.seeds]
        results = [result for result in stored if result]
        environments |= {digest(result.environment): result.environment for result in results}
        cells.append(_cell(job, columns[job.cell.protocol.name], results, failures))
    return Leaderboard(
        preset=plan.preset,
        device=plan.device.kind,
        precision=plan.device.precision,
        seeds=list(plan.seeds),
        environments=list(environments.values()),
        tasks=columns,
        cells=cells,
    )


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
    job: Job, column: TaskColumn, results: Sequence[Result], failures: Mapping[str, str]
) -> Cell:
    cell, protocol = job.cell, job.cell.protocol
    injector, retriever = cell.method.injector, cell.method.retriever
    status, reason = _status(job, results, failures)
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
        control=None,
        task=protocol.name,
        shape=protocol.shape,
        trained_on=protocol.trained_on,
        training=digest(job.training),
        settings=asdict(protocol.schedule) | sizes | {"batches": job.plan.request.batches},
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
        method_notes=[] if job.unsupported else list(method_notes(job, results)),
    )


def _status(
    job: Job, results: Sequence[Result], failures: Mapping[str, str]
) -> tuple[Status, str | None]:
    if job.unsupported:
        return "unsupported", job.unsupported
    seeds = job.plan.seeds
    failed: dict[str, list[str]] = {}
    for seed in seeds:
        if reason := failures.get(job.fingerprint(seed)):
            failed.setdefault(reason, []).append(str(seed))
    if failed:
        return "failed", " ".join(f"{why} (seed {', '.join(by)})" for why, by in failed.items())
    if len(results) < len(seeds):
        return "incomplete", f"{len(results)} of {len(seeds)} seeds are done."
    return "complete", None
