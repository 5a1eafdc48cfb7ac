"""What a comparison says of itself before it trains."""

from collections.abc import Iterator

from .._executors.slots import share_machine
from .._leaderboard.board import BASELINE
from .._runs.comparison import Comparison
from .._runs.notes import count, describe_grid
from .._runs.plan import Plan
from .data import describe_size

_SELECTING = {"last": "", "holdout": "; chosen on a held-out slice", "dev": "; chosen on dev"}


def describe_plan(plan: Plan) -> Iterator[str]:
    cells, device = plan.cells, plan.device
    yield f"Preset   {plan.preset}"
    yield f"Model    {', '.join(dict.fromkeys(str(cell.model) for cell in cells))}"
    where = "on Slurm" if plan.request.executor == "slurm" else device.name
    yield f"Device   {device.kind} ({where}), {device.precision}"
    yield f"Methods  {', '.join(dict.fromkeys(cell.method.label for cell in cells))}"
    for protocol in {(c.protocol.name, c.protocol.shape): c.protocol for c in cells}.values():
        source = (
            "" if protocol.trained_on == protocol.name else f", trained on {protocol.trained_on}"
        )
        yield (
            f"Task     {protocol.name} {protocol.split} ({protocol.shape}{source}): "
            f"{describe_grid(protocol.grid)}{_SELECTING[protocol.select]}"
        )
        if protocol.is_own:
            yield f"         {protocol.task.note}"
    grids = [len(cell.protocol.grid) for cell in cells if not cell.unsupported]
    searched = f", with {count(sum(grids), 'setting')} in all," if sum(grids) > len(grids) else ""
    yield (
        f"Runs     {sum(grids) * len(plan.seeds)} "
        f"({count(len(grids), 'cell')}{searched} × {count(len(plan.seeds), 'seed')})"
    )


def describe_work(comparison: Comparison) -> Iterator[str]:
    jobs, request = comparison.jobs, comparison.plan.request
    thinned = (data for job in jobs for data in job.data if data.dropped)
    yield from dict.fromkeys(
        f"Data     {one.title}: {describe_size(one, 'kept')}" for one in thinned
    )
    grouped = request.batches == "shared"
    read = grouped or any(request.knowledge in job.context.sources for job in jobs)
    if request.knowledge and not read:
        yield f"Warning  No row reads --knowledge {request.knowledge}, so it has no effect."
    retrieved = grouped or any(job.cell.method.retriever for job in jobs)
    if request.retrievers != ["window"] and not retrieved:
        yield "Warning  No row uses a retriever, so --retrievers has no effect."
    for method in {job.cell.method.label: job.cell.method for job in jobs}.values():
        needs_one = request.controls and not method.control and method.injector.name != BASELINE
        if needs_one and not any(map(method.controlled, request.controls)):
            yield f"Warning  {method.label} has no control of that kind."
    yield from dict.fromkeys(f"Warning  {job.overlap}" for job in jobs if job.overlap)
    for job in jobs:
        if job.unsupported:
            yield f"Skipped  {job.cell.row} on {job.cell.protocol.name}: {job.unsupported}"
        elif job.leak:
            yield f"Warning  {job.cell.row}: {job.leak}"
    if request.executor == "local" and (slots := share_machine(comparison)).workers:
        unit = "GPU" if slots.gpus else "core"
        fewer = (
            f", since there is no {unit} for more" if slots.workers < (request.workers or 0) else ""
        )
        yield f"Workers  {slots.workers}, of {count(slots.threads, 'thread')} each{fewer}"
    pending, trainings = sum(len(u.runs) for u in comparison.trainings), len(comparison.trainings)
    shared = f", in {count(trainings, 'training')}" if trainings < pending else ""
    yield f"To do    {pending}{shared}; {comparison.runs - pending} already in {request.out}"
