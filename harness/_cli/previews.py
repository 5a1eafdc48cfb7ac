"""`harness compare --dry-run` and `--estimate`, which show a comparison without running it."""

import json
from dataclasses import asdict

from .._api.announce import describe_plan, describe_work
from .._contracts.errors import MissingInputError
from .._executors.jobs import JobQueue
from .._executors.slots import share_machine, threads_per_run
from .._plan.comparison import load_comparison
from .._plan.inputs import Inputs
from .._plan.loading import missing_inputs
from .._plan.plan import make_plan
from .._plan.request import Request
from .._plan.wording import count
from .._plugins.registry import Registry
from .._progress import ConsoleProgress, clock
from .tables import numbers_table


def print_dry_run(request: Request, registry: Registry) -> None:
    inputs = Inputs(registry, request.data_dir, ConsoleProgress(), download=False)
    try:
        plan = make_plan(request, inputs)
    except MissingInputError as error:  # A Hub data set's shape is not known until it is here.
        print("Missing inputs:", error, sep="\n\n")
        return
    print("\n".join(describe_plan(plan)), flush=True)
    if missing := missing_inputs(plan, inputs):
        print("\nMissing inputs:", *missing, sep="\n\n")
    else:
        print("\n".join(describe_work(JobQueue(load_comparison(plan, inputs)))))


def print_estimates(queue: JobQueue, *, as_json: bool) -> None:
    from .._analysis.estimates import estimate_jobs

    slots = share_machine(queue.comparison)
    with threads_per_run(slots.threads):
        forecasts = list(estimate_jobs(queue))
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
        f"\nAbout {clock(total / min(workers, len(queue.trainings)))} of training, "
        f"{count(workers, 'run')} at a time, plus loading and scoring."
    )
