"""`harness compare`, with its `--dry-run` and `--estimate`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated

from typer import Context, Exit, Option

from .._compare import Outcome, do_request, plan_comparison
from .._contracts.errors import HarnessError, MissingInputError
from .._plan.inputs import Inputs
from .._plan.loading import missing_inputs
from .._plan.plan import make_plan
from .._plan.request import Request
from .._plan.sweep import read_sweep
from .._plan.wording import count
from .._plugins.registry import Registry, installed_plugins
from .._progress import ConsoleProgress, clock
from .._results.curves import Point, sweep_json
from .._run.announce import describe_plan, describe_work
from .._run.interruptions import Terminated
from .._run.jobs import Comparison
from .._run.placement import share_machine, threads_per_run
from . import arguments as flags
from .arguments import numbers_table


def compare(
    context: Context,
    injectors: flags.Injectors = None,
    task: flags.Tasks = None,
    retrievers: flags.Retrievers = None,
    query: flags.Query = None,
    knowledge: flags.Knowledge = None,
    model: flags.Models = None,
    chat: flags.Chat = None,
    shots: flags.Shots = None,
    forgetting: flags.Forgetting = None,
    preset: flags.Preset = None,
    config: flags.Config = None,
    set: flags.Assignments = None,
    seeds: flags.Seeds = None,
    folds: flags.Folds = None,
    baseline: flags.Baseline = None,
    against: flags.Against = None,
    epochs: flags.Epochs = None,
    lr: flags.LearningRate = None,
    batch_size: flags.BatchSize = None,
    select: flags.Select = None,
    controls: flags.Controls = None,
    tune: flags.Tune = None,
    space: flags.Space = None,
    sweep: flags.Sweep = None,
    max_length: flags.MaxLength = None,
    limit: flags.Limit = None,
    train_on: flags.TrainOn = None,
    formulation: flags.Formulation = None,
    score_on: flags.ScoreOn = None,
    batches: flags.Batches = None,
    token_budget: flags.TokenBudget = None,
    precision: flags.Precision = None,
    weights: flags.Weights = None,
    device: flags.DeviceKind = None,
    devices: flags.Devices = None,
    workers: flags.Workers = None,
    executor: flags.Executor = None,
    partition: flags.Partition = None,
    gpus: flags.Gpus = None,
    cpus: flags.Cpus = None,
    time: flags.Time = None,
    memory: flags.Memory = None,
    checkpoint_seconds: flags.CheckpointSeconds = None,
    plugin: flags.Plugins = None,
    data_dir: flags.DataDir = None,
    out: flags.Out = None,
    keep_models: Annotated[
        bool | None,
        Option("--keep-models", help="Save each model, for predict, explain and export."),
    ] = None,
    table_format: Annotated[
        str, Option("--format", metavar="NAME", help="How to print the table.")
    ] = "terminal",
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan and stop.")] = False,
    estimate: Annotated[
        bool, Option("--estimate", help="Time a few steps of each row, predict its cost, and stop.")
    ] = False,
) -> None:
    """Train each method on each task, and print the leaderboard."""
    request = flags.request_from(context.params)
    registry = installed_plugins(request.plugin)
    render = registry.formats[table_format].render
    if request.sweep and table_format not in ("terminal", "json"):
        raise HarnessError(
            "--sweep prints a table or JSON. Give `harness report` a value's folder."
        )
    if dry_run:
        for each in read_sweep(request, registry).requests.values() if request.sweep else [request]:
            print_dry_run(each, registry)
    elif estimate and request.executor == "slurm":
        raise HarnessError("--estimate times this machine. Drop --executor, and run it with srun.")
    elif estimate and (request.devices or 1) > 1:
        raise HarnessError("--estimate times one device. Leave out --devices.")
    elif estimate:
        print_estimates(plan_comparison(request, registry), as_json=table_format == "json")
    else:
        outcome = do_request(request, registry)
        if outcome.sweep:
            print((sweep_json if table_format == "json" else sweep_table)(outcome.sweep))
        else:
            print(render(outcome.leaderboard), end="")
        raise Exit(exit_status(outcome))


FAILED, INTERRUPTED, TERMINATED = 1, 130, 143


def exit_status(outcome: Outcome) -> int:
    if outcome.interruption:
        return TERMINATED if isinstance(outcome.interruption, Terminated) else INTERRUPTED
    statuses = [c.status for c in outcome.leaderboard.cells] + [p.status for p in outcome.sweep]
    return FAILED if "failed" in statuses else 0


def sweep_table(points: Sequence[Point]) -> str:
    def entry(point: Point) -> str:
        if point.score is None or point.low is None or point.high is None:
            return "–" if point.status in ("unsupported", "complete") else point.status
        arrow = {"better": " ↑", "worse": " ↓"}.get(point.verdict or "", "")
        return f"{100 * point.score:.1f} ± {100 * (point.high - point.score):.1f}{arrow}"

    values, rows = list(dict.fromkeys(p.value for p in points)), dict[str, dict[str, str]]()
    several = len({point.task for point in points}) > 1
    for point in points:
        row = f"{point.row} on {point.task}" if several else point.row
        rows.setdefault(row, {})[point.value] = entry(point)
    lines = [[row, *(own.get(value, "–") for value in values)] for row, own in rows.items()]
    return (
        f"{numbers_table(['Method', *values], lines)}\n\n"
        "Percent, with the half-width of the 95% interval. ↑ is better than the baseline at that\n"
        "value, and ↓ worse. Each value's own leaderboard has its warnings and notes."
    )


def print_dry_run(request: Request, registry: Registry) -> None:
    inputs = Inputs(registry, request.data_dir, ConsoleProgress(), download=False)
    try:
        plan = make_plan(request, inputs)
    except MissingInputError as error:  # A Hub data set's shape is not known until it is here.
        print("Missing inputs:", error, sep="\n\n")
        return
    print("\n".join(describe_plan(plan)), flush=True)
    if missing := missing_inputs(plan):
        print("\nMissing inputs:", *missing, sep="\n\n")
    else:
        print("\n".join(describe_work(Comparison(plan))))


def print_estimates(comparison: Comparison, *, as_json: bool) -> None:
    from .._run.estimates import estimate_jobs

    slots = share_machine(comparison)
    with threads_per_run(slots.threads):
        forecasts = list(estimate_jobs(comparison))
    if as_json:
        items = [
            {"row": f.row, "what": f.what, "to_do": f.to_do, **asdict(f.each)} for f in forecasts
        ]
        print(json.dumps(items, indent=1))
        return
    if not forecasts:
        print("Nothing is left to train.")
        return
    rows = [
        [
            f"{forecast.row}, {forecast.what}",
            f"{'at most ' if forecast.each.at_most else ''}{forecast.each.seconds:,.0f} s",
            f"{forecast.each.peak_memory_bytes / 1e9:.2f} GB",
            str(forecast.to_do),
        ]
        for forecast in forecasts
    ]
    total = sum(forecast.each.seconds * forecast.to_do for forecast in forecasts)
    print(numbers_table(["Training", "Time each", "Peak memory", "To do"], rows))
    workers = max(1, slots.workers)
    print(
        f"\nAbout {clock(total / min(workers, len(comparison.trainings)))} of training, "
        f"{count(workers, 'run')} at a time, plus loading and scoring."
    )
