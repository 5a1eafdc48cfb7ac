"""`harness compare`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from .._disk import write_text
from .._plugins.registry import Registry
from .._runs.request import Request
from .arguments import Assignments, DataDir, Knowledge, installed_plugins, names
from .progress import ConsoleProgress

if TYPE_CHECKING:
    from .._runs.comparison import Comparison
    from .._runs.job import Job
    from .._runs.plan import Plan

_FILES = {"json": "leaderboard.json", "markdown": "leaderboard.md"}


def compare(
    injectors: Annotated[
        list[str],
        Option(metavar="NAME,...", help="Methods to set beside the baseline: ok,expbert,continue."),
    ],
    task: Annotated[
        list[str] | None, Option(metavar="NAME,...", help="A column each.  [default: probe]")
    ] = None,
    retrievers: Annotated[
        list[str] | None, Option(metavar="NAME,...", help="A row each.  [default: window]")
    ] = None,
    knowledge: Knowledge = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="ID_OR_DIR,...", help="A BERT, RoBERTa or DistilBERT, on the Hub or disk."),
    ] = None,
    preset: Annotated[
        str | None,
        Option(metavar="quick|standard", help="[default: quick on a CPU, standard on a GPU]"),
    ] = None,
    assignments: Assignments = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Run seeds 0 to N-1.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="0 scores without training.")] = None,
    lr: Annotated[float | None, Option(metavar="X", help="Peak learning rate.")] = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="Examples per update.")] = None,
    max_length: Annotated[int | None, Option(metavar="N", help="Tokens per example.")] = None,
    limit: Annotated[int | None, Option(metavar="N", help="Train on a sample of N.")] = None,
    token_budget: Annotated[
        int | None, Option(metavar="N", help="Tokens per pass; a larger batch is accumulated.")
    ] = None,
    precision: Annotated[str, Option(metavar="auto|fp32|bf16")] = "auto",
    device: Annotated[str, Option(metavar="auto|cpu|cuda")] = "auto",
    data_dir: DataDir = None,
    out: Annotated[Path, Option(metavar="DIR", help="For runs and leaderboards.")] = Path(
        "results"
    ),
    table_format: Annotated[
        str, Option("--format", metavar="NAME", help="How to print the table.")
    ] = "terminal",
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan and stop.")] = False,
) -> None:
    """Train each method on each task, and print the leaderboard."""
    from .._runs.plan import make_plan

    request = Request(
        injectors=names("--injectors", injectors),
        tasks=names("--task", task) if task else Request.tasks,
        retrievers=names("--retrievers", retrievers) if retrievers else Request.retrievers,
        knowledge=knowledge,
        models=names("--model", model) if model else (),
        preset=preset,
        options=assignments or (),
        seeds=seeds,
        epochs=epochs,
        lr=lr,
        batch_size=batch_size,
        max_length=max_length,
        limit=limit,
        token_budget=token_budget,
        precision=precision,
        device=device,
    )
    registry = installed_plugins()
    registry.formats[table_format]
    plan = make_plan(request, registry)
    if dry_run:
        _rehearse(plan, registry, data_dir, out)
    else:
        _perform(plan, registry, data_dir, out, table_format)


def _rehearse(plan: Plan, registry: Registry, data_dir: Path | None, out: Path) -> None:
    from .._runs.comparison import Comparison
    from .._runs.inputs import Inputs
    from .._runs.job import make_jobs, missing_inputs

    print("\n".join(_describe(plan)), flush=True)
    progress = ConsoleProgress()
    inputs = Inputs(registry, data_dir, progress, download=False)
    if missing := missing_inputs(plan, inputs):
        print("\nMissing inputs:", *missing, sep="\n\n")
    else:
        jobs = make_jobs(plan, inputs)
        print("\n".join(_describe_work(jobs, Comparison(plan, jobs, out, progress), out)))


def _perform(
    plan: Plan, registry: Registry, data_dir: Path | None, out: Path, table_format: str
) -> None:
    from .._runs.comparison import Comparison
    from .._runs.inputs import Inputs
    from .._runs.job import make_jobs

    progress = ConsoleProgress()
    progress.say("\n".join(_describe(plan)))
    jobs = make_jobs(plan, Inputs(registry, data_dir, progress, download=True))
    comparison = Comparison(plan, jobs, out, progress)
    progress.say("\n".join(_describe_work(jobs, comparison, out)) + "\n")
    comparison.check()

    interrupted = False
    try:
        comparison.run()
    except KeyboardInterrupt:
        interrupted = True
    board = comparison.leaderboard()
    for name, filename in _FILES.items():
        write_text(out / filename, registry.formats[name].render(board))
    progress.say(f"Wrote {' and '.join(str(out / filename) for filename in _FILES.values())}\n")
    print(registry.formats[table_format].render(board), end="")
    if interrupted:
        progress.say("\nInterrupted. Finished runs are kept, and the same command does the rest.")
        raise Exit(130)
    if any(cell.status == "failed" for cell in board.cells):
        raise Exit(1)


def _describe(plan: Plan) -> Iterator[str]:
    from .._runs.notes import count, describe_schedule

    cells, device = plan.cells, plan.device
    yield f"Preset   {plan.preset}"
    yield f"Model    {', '.join(dict.fromkeys(cell.model for cell in cells))}"
    yield f"Device   {device.kind} ({device.name}), {device.precision}"
    yield f"Methods  {', '.join(dict.fromkeys(cell.method.label for cell in cells))}"
    for name, cell in {cell.task_name: cell for cell in cells}.items():
        yield f"Task     {name}: {describe_schedule(cell.schedule)}"
    supported = sum(not cell.unsupported for cell in cells)
    yield (
        f"Runs     {supported * len(plan.seeds)} "
        f"({count(supported, 'cell')} × {count(len(plan.seeds), 'seed')})"
    )


def _describe_work(jobs: Sequence[Job], comparison: Comparison, out: Path) -> Iterator[str]:
    for job in jobs:
        if job.unsupported:
            yield f"Skipped  {job.cell.row} on {job.cell.task_name}: {job.unsupported}"
    yield f"To do    {len(comparison.pending)}; {comparison.stored} already in {out}"
