"""Scores stored predictions, and gathers them into a leaderboard."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from .._hashing import digest
from .._leaderboard.board import Cell, Leaderboard, Score, Status, TaskColumn
from .._leaderboard.metrics import METRICS
from .._model.checkpoint import model_name
from .job import Job
from .notes import notes_on
from .plan import Plan
from .store import Result, Store


def build_leaderboard(
    plan: Plan, jobs: Sequence[Job], store: Store, failures: Mapping[str, str]
) -> Leaderboard:
    cells = []
    environments: dict[str, Mapping[str, object]] = {}
    for job in jobs:
        stored = [store.load(job.fingerprint(seed)) for seed in plan.seeds]
        results = [result for result in stored if result]
        environments |= {digest(result.environment): result.environment for result in results}
        cells.append(_cell(job, results, failures))
    return Leaderboard(
        preset=plan.preset,
        device=plan.device.kind,
        precision=plan.device.precision,
        seeds=list(plan.seeds),
        environments=list(environments.values()),
        tasks={job.cell.task_name: _column(job) for job in jobs},
        cells=cells,
    )


def _gold(job: Job) -> list[float]:
    return [example.label for example in job.scored.items if example.label is not None]


def _column(job: Job) -> TaskColumn:
    task = job.cell.task
    return TaskColumn(
        title=task.title,
        shape=task.shape.value,
        metrics=task.metrics,
        labels=task.labels,
        split="dev",
        digest=job.scored.digest,
        gold=_gold(job),
    )


def _cell(job: Job, results: Sequence[Result], failures: Mapping[str, str]) -> Cell:
    cell, gold = job.cell, _gold(job)
    injector, retriever = cell.method.injector, cell.method.retriever
    status, reason = _status(job, results, failures)
    return Cell(
        row=cell.row,
        method=cell.method.label,
        model=model_name(cell.model),
        injector=injector.name,
        options=injector.options,
        retriever=retriever.name if retriever else None,
        retriever_options=retriever.options if retriever else {},
        knowledge="+".join(job.context.sources) or None,
        control=None,
        task=cell.task_name,
        settings=asdict(cell.schedule) | {"train_examples": len(job.train.items)},
        status=status,
        reason=reason,
        examples=len(gold),
        seeds=[result.seed for result in results],
        metrics={
            name: Score.over([METRICS[name].score(gold, result.predictions) for result in results])
            for name in cell.task.metrics
        },
        cost={
            name: [result.cost[name] for result in results]
            for name in ("train_seconds", "score_seconds", "parameters")
        },
        stages=results[0].stages if results else [],
        runs=[result.fingerprint for result in results],
        predictions=[result.predictions for result in results],
        notes=list(notes_on(job, results)),
    )


def _status(
    job: Job, results: Sequence[Result], failures: Mapping[str, str]
) -> tuple[Status, str | None]:
    if job.unsupported:
        return "unsupported", job.unsupported
    seeds = job.plan.seeds
    if len(results) == len(seeds):
        return "complete", None
    failed: dict[str, list[str]] = {}
    for seed in seeds:
        if reason := failures.get(job.fingerprint(seed)):
            failed.setdefault(reason, []).append(str(seed))
    if failed:
        return "failed", " ".join(f"{why} (seed {', '.join(by)})" for why, by in failed.items())
    return "incomplete", f"{len(results)} of {len(seeds)} seeds are done."
