"""Scores a comparison's stored results, and gathers them into a leaderboard."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from .._contracts.errors import Caveat
from .._contracts.hashing import digest
from .._contracts.results import Cell, Status, TaskColumn
from .._data.own.naming import GENERATED, short_name
from .._plan.plan import Plan
from .._plan.run import Run
from .._plan.wording import describe_point
from .assessment import assess
from .changes import find_changes
from .columns import make_column
from .curves import loss_curve
from .gathering import Gathered, gather, mean_stages
from .leaderboard import Leaderboard
from .notes import data_notes, method_notes, prompt_templates
from .predictions import keep_texts
from .references import find_rival
from .retrieved import run_recall
from .scores import group_members, score_subset
from .selection import describe_choice
from .store import ResultStore, costs_by_seed


def collect(
    plan: Plan, planned: Sequence[Sequence[Run]], failures: Mapping[str, str], folder: Path
) -> Leaderboard:
    """It also leaves in `folder` the texts that `Leaderboard.predictions` quotes."""
    store = ResultStore(plan.request.out, plan.inputs.progress)
    columns: dict[str, TaskColumn] = {}
    cells: list[Cell] = []
    changes, baselines = {}, dict[tuple[str, str], Cell]()
    environments: dict[str, Mapping[str, object]] = {}
    for runs in planned:
        gathered = gather(runs, store)
        run, results, setup = gathered.run, gathered.results, runs[0].cell
        if setup.task_key not in columns:
            columns[setup.task_key] = make_column(setup.task, setup.split, run.scored, run.fold)
        cells.append(cell := _cell(gathered, columns[setup.task_key], failures))
        environments |= {digest(r.environment): r.environment for s in gathered.by_seed for r in s}
        keep_texts(folder, columns[setup.task_key], cell, run, results)
        # A model's baseline comes before its other rows.
        baseline = baselines.setdefault((cell.model, cell.task), cell)
        if baseline is not cell and baseline.status == cell.status == "complete":
            changes[cell.key] = find_changes(run, results, baseline.predictions)
    board = Leaderboard(
        preset=plan.preset,
        device=plan.device.kind,
        precision=plan.device.precision,
        seeds=list(plan.seeds),
        environments=list(environments.values()),
        tasks=columns,
        cells=cells,
        changes=changes,
        rival=find_rival(plan.request.against, cells),
        folders=[folder.resolve()],
    )
    return assess(board)


def _cell(gathered: Gathered, column: TaskColumn, failures: Mapping[str, str]) -> Cell:
    run, results, chosen = gathered.run, gathered.results, gathered.chosen
    stored = [result for folds in gathered.by_seed for result in folds]
    planned, setup, data = run.cell, run.cell, run
    injector, retriever = planned.method.injector, planned.method.retriever
    status, reason = _status(gathered, failures)
    curve, terms = loss_curve(stored), loss_curve(stored, term=True)
    predictions = [result.predictions for result in results]
    normalised = [r.normalised_predictions for r in results if r.normalised_predictions]
    sizes = {
        "train_examples": len(data.train.items),
        "auxiliary_examples": sum(len(extra.items) for extra in data.auxiliary),
    }
    settings = asdict(run.schedule) | sizes | {"batches": run.plan.request.batches}
    if planned.method.per_candidate:
        settings["query"] = "candidate"
    if planned.has_own_rate:
        settings["usual_rates"] = sorted({point.learning_rate for point in setup.usual_grid})
    if data.fold:
        settings["folds"] = data.fold.count
    if results and results[0].deterministic:
        settings["deterministic"] = True
    if setup.decoder:
        settings["prompt"] = prompt_templates(run)
    on_data = [] if data.unsupported else list(dict.fromkeys(data_notes(run)))
    schedules = [point.runs[0].schedule for point in chosen]
    on_choice = [caveat for point in chosen for caveat in point.caveats][:1]
    on_method = [] if data.unsupported else [*method_notes(run, results, schedules), *on_choice]
    return Cell(
        row=planned.row,
        method=planned.method.label,
        model=planned.model.name,
        injector=injector.name,
        options=injector.options,
        retriever=retriever.name if retriever else None,
        retriever_options=retriever.options if retriever else {},
        knowledge="+".join(_source_name(name) for name in data.context.sources) or None,
        control=planned.method.control,
        task=setup.task_key,
        shape=setup.shape,
        trained_on=short_name(setup.trained_on),
        training=digest([p.runs[0].identity for p in chosen] if data.fold else run.identity),
        settings=settings,
        status=status,
        reason=reason,
        examples=len(column.gold),
        seeds=[result.seed for result in results],
        metrics=score_subset(column, predictions, range(len(column.gold)), normalised),
        groups={
            group: score_subset(column, predictions, members, normalised)
            for group, members in group_members(column).items()
        },
        cost=costs_by_seed(results),
        stages=mean_stages(results),
        runs=[result.fingerprint for result in stored],
        predictions=predictions,
        normalised_predictions=normalised,
        notes=list(map(str, on_data)),
        method_notes=list(map(str, on_method)),
        caveats=[note for note in (*on_data, *on_method) if isinstance(note, Caveat)],
        selection=describe_choice(chosen, gathered.grids),
        losses={"step": curve.x, "loss": [round(loss, 4) for loss in curve.y]}
        | ({"term": [round(term, 4) for term in terms.y]} if terms.y else {}),
        digests={planned.model.name: data.weight_fingerprints[0]} | _digests(run),
        model_commit=planned.model.commit,
        recall=_of_every_seed([run_recall(run, result) for result in results]),
        facts_in_source=data.facts_in_source.get(setup.knowledge) if retriever else None,
        answers_changed=_of_every_seed([result.answers_changed for result in results]),
    )


def _source_name(name: str) -> str:
    return short_name(name) if name.startswith(GENERATED) else Path(name).name


def _of_every_seed(values: Sequence[float | None]) -> list[float]:
    """Nothing if a seed lacks its value, as one from an earlier release does."""
    return [] if None in values else [value for value in values if value is not None]


def _digests(run: Run) -> dict[str, str]:
    return {loaded.title: loaded.digest for loaded in run.datasets}


def _status(gathered: Gathered, failures: Mapping[str, str]) -> tuple[Status, str | None]:
    """A cell is complete only when all of its grid is, or the rows' searches would differ."""
    points = [point for grid in gathered.grids for point in grid]
    runs = [run for point in points for run in point.runs]
    if unsupported := gathered.run.unsupported:
        return "unsupported", unsupported
    failed: dict[str, list[str]] = {}
    for run in runs:
        if reason := failures.get(run.fingerprint):
            where = f"At {describe_point(run.schedule)}: " if len(run.cell.grid) > 1 else ""
            seed, fold = divmod(run.seed, len(gathered.grids))
            which = f"{seed} in fold {fold + 1}" if run.fold else str(seed)
            failed.setdefault(where + reason, []).append(which)
    if failed:
        reasons = (f"{reason} (seed {', '.join(seeds)})" for reason, seeds in failed.items())
        return "failed", " ".join(reasons)
    if (done := sum(len(point.results) for point in points)) < len(runs):
        return "incomplete", f"{done} of {len(runs)} runs are done."
    return "complete", None
