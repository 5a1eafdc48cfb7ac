"""`harness compare`."""

import gc
from typing import Annotated

from typer import Context, Exit, Option

from .._contracts.errors import HarnessError
from .._plugins.registry import installed_plugins
from .._store.garbage import collector_paused
from . import arguments as flags


def compare(
    context: Context,
    injectors: flags.Injectors = None,
    task: flags.Tasks = None,
    retrievers: flags.Retrievers = None,
    query: flags.Query = None,
    knowledge: flags.Knowledge = None,
    model: flags.Models = None,
    preset: flags.Preset = None,
    config: flags.Config = None,
    set: flags.Assignments = None,
    seeds: flags.Seeds = None,
    folds: flags.Folds = None,
    against: flags.Against = None,
    epochs: flags.Epochs = None,
    lr: flags.LearningRate = None,
    batch_size: flags.BatchSize = None,
    select: flags.Select = None,
    controls: flags.Controls = None,
    max_length: flags.MaxLength = None,
    limit: flags.Limit = None,
    train_on: flags.TrainOn = None,
    formulation: flags.Formulation = None,
    score_on: flags.ScoreOn = None,
    batches: flags.Batches = None,
    token_budget: flags.TokenBudget = None,
    precision: flags.Precision = None,
    device: flags.DeviceKind = None,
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
        bool | None, Option("--keep-models", help="Save each model, for predict and explain.")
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
    from .._api.pipeline import plan_comparison, run_comparison
    from .previews import print_dry_run, print_estimates
    from .status import exit_status

    request = flags.request_from(context.params)
    registry = installed_plugins(request.plugin)
    render = registry.formats[table_format].render
    if dry_run:
        print_dry_run(request, registry)
    elif estimate and request.executor == "slurm":
        raise HarnessError("--estimate times this machine. Drop --executor, and run it with srun.")
    elif estimate:
        print_estimates(plan_comparison(request, registry), as_json=table_format == "json")
    else:
        with collector_paused():
            queue = plan_comparison(request, registry)
            if not queue.jobs:
                gc.freeze()  # The command is about to end, so no collection need walk its data.
        outcome = run_comparison(queue)
        print(render(outcome.leaderboard), end="")
        raise Exit(exit_status(outcome))
