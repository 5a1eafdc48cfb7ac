"""The summary that a comparison prints before it trains."""

from collections.abc import Iterator
from pathlib import Path

from .._plan.plan import Plan
from .._plan.weights import describe_memory, too_large
from .._plan.wording import count, describe_grid, describe_rates
from .jobs import Comparison
from .placement import share_machine

_VALIDATION = {"last": "", "holdout": "; validated on held-out rows", "dev": "; validated on dev"}


def describe_plan(plan: Plan) -> Iterator[str]:
    cells, device, folds = plan.cells, plan.device, plan.request.folds
    yield f"Preset   {plan.preset}"
    yield f"Model    {', '.join(dict.fromkeys(str(cell.model) for cell in cells))}"
    several = f", {device.count} for each run" * (device.count > 1)
    where = "on Slurm" if plan.request.executor == "slurm" else device.name
    yield f"Device   {device.kind} ({where}), {device.precision}{several}"
    if memory := describe_memory(plan):
        yield f"Memory   {memory}"
    yield from dict.fromkeys(f"Warning  {advice}" for _, advice in too_large(plan))
    yield f"Methods  {', '.join(dict.fromkeys(cell.method.label for cell in cells))}"
    for cell in {(cell.task_name, cell.shape): cell for cell in cells}.values():
        source = "" if cell.trained_on == cell.task_name else f", trained on {cell.trained_on}"
        split = f"in {folds} folds" if folds else cell.split
        yield (
            f"Task     {cell.task_name} {split} ({cell.shape}{source}): "
            f"{describe_grid(cell.usual_grid)}{_VALIDATION[cell.select]}"
        )
        if cell.is_own:
            yield from (f"         {note}" for note in (cell.task.note, *cell.task.caveats) if note)
    yield from dict.fromkeys(
        f"Rate     {cell.method.label} on {cell.task_name}: {describe_rates(cell.grid)}"
        for cell in cells
        if cell.has_own_rate and not cell.method.control
    )
    if plan.request.tune and not plan.request.tuning:
        yield f"Tuning   up to {count(plan.request.tune, 'trial')} for each row come first"
    grids = [len(cell.grid) for cell in cells if not cell.unsupported]
    searched = f", with {count(sum(grids), 'setting')} in all," if sum(grids) > len(grids) else ""
    yield (
        f"Runs     {sum(grids) * len(plan.seeds) * (folds or 1)} "
        f"({count(len(grids), 'cell')}{searched} × {count(len(plan.seeds), 'seed')}"
        f"{f' × {folds} folds' if folds else ''})"
    )


def describe_work(comparison: Comparison) -> Iterator[str]:
    request, runs = comparison.plan.request, comparison.first_runs
    thinned = (data for run in runs for data in run.datasets if data.dropped)
    yield from dict.fromkeys(f"Data     {data.title}: {data.describe('kept')}" for data in thinned)
    sources = (run.context.sources.get(str(request.knowledge)) for run in runs)
    yield from dict.fromkeys(
        f"Data     {source.title}: {source.describe('passages')}"
        for source in filter(None, sources)
        if comparison.plan.inputs.has_documents(request.knowledge) and not source.dropped
    )
    yield from dict.fromkeys(f"Warning  {line}" for line in _warnings(comparison))
    for run in runs:
        if run.unsupported:
            yield f"Skipped  {run.cell.row} on {run.cell.task_name}: {run.unsupported}"
    if (
        comparison.jobs
        and request.executor == "local"
        and (slots := share_machine(comparison)).workers
    ):
        gpus = f", on {count(len(set(slots.gpus)), 'GPU')}" if slots.gpus else ""
        limit = ", since there is no core for more" * (slots.workers < (request.workers or 0))
        yield f"Workers  {slots.workers}, of {count(slots.threads, 'thread')} each{gpus}{limit}"
    supported = [run for own in comparison.runs for run in own if not run.unsupported]
    due = {run.fingerprint for job in comparison.trainings for run in comparison.runs_of(job)}
    total = sum(run.first is None or run.fingerprint in due for run in supported)
    if total < len(supported):
        yield "Seeds    A row that trains nothing is scored once, unless it proves to be random."
    pending, trainings = (
        sum(len(job.positions) for job in comparison.trainings),
        len(comparison.trainings),
    )
    shared = f", in {count(trainings, 'training')}" if trainings < pending else ""
    yield f"To do    {pending}{shared}; {total - pending} already in {request.out}"


def _warnings(comparison: Comparison) -> Iterator[str]:
    request, runs = comparison.plan.request, comparison.first_runs
    grouped = request.batches == "shared"
    read = grouped or any(request.knowledge in run.context.sources for run in runs)
    if request.knowledge and not read:
        yield f"No row reads --knowledge {request.knowledge}, so it has no effect."
    retrieved = grouped or any(run.cell.method.retrieving for run in runs)
    if request.retrievers and not retrieved:
        yield "No row uses a retriever, so --retrievers has no effect."
    if request.query == "candidate" and not any(run.cell.method.per_candidate for run in runs):
        yield "No row retrieves for a task with candidates, so --query candidate has no effect."
    for name in request.task:
        registry = comparison.plan.inputs.registry
        if name in registry.tasks and Path(name).is_dir():
            yield f"{name} means the installed task. For the folder here, give --task ./{name}."
    methods = [run.cell.method for run in runs]
    for control in (kind for kind in request.controls if all(m.control != kind for m in methods)):
        yield f"No row has the control {control}, so asking for it has no effect."
    for run in runs:
        for caveat in () if run.unsupported else run.context.caveats:
            yield f"{run.cell.row}: {caveat.text}"
