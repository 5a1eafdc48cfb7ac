"""What a person sees of a comparison: a rehearsal, a forecast, or its progress and its files."""

import json
from dataclasses import asdict
from pathlib import Path

from .._disk import write_text
from .._errors import HarnessError, MissingInputError
from .._executors import execute
from .._executors.slots import share_machine, threads_per_run
from .._leaderboard.board import Leaderboard
from .._leaderboard.files import BOARD, EXAMPLES, examples_json
from .._plugins.registry import Registry
from .._progress import clock
from .._runs.comparison import Comparison
from .._runs.gathering import make_jobs, missing_inputs
from .._runs.inputs import Inputs
from .._runs.notes import count
from .._runs.plan import make_plan
from .._runs.request import Request
from .._training.signals import Terminated
from .announcing import describe_plan, describe_work
from .progress import ConsoleProgress
from .tables import numbers_table

FAILED, INTERRUPTED, TERMINATED = 1, 130, 143
_FILES = {"json": BOARD, "markdown": "leaderboard.md"}


def rehearse(request: Request, registry: Registry) -> None:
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
        comparison = Comparison(plan, make_jobs(plan, inputs), registry, inputs.progress)
        print("\n".join(describe_work(comparison)))


def prepare(request: Request, registry: Registry) -> Comparison:
    progress = ConsoleProgress()
    inputs = Inputs(registry, request.data_dir, progress, download=True)
    plan = make_plan(request, inputs)
    progress.say("\n".join(describe_plan(plan)))
    comparison = Comparison(plan, make_jobs(plan, inputs), registry, progress)
    progress.say("\n".join(describe_work(comparison)) + "\n")
    return comparison


def forecast(comparison: Comparison, *, as_json: bool) -> None:
    from .._runs.estimates import estimate_work

    slots = share_machine(comparison)
    with threads_per_run(slots.threads):
        work = list(estimate_work(comparison))
    if as_json:
        items = [{"row": w.row, "what": w.what, "to_do": w.to_do, **asdict(w.each)} for w in work]
        print(json.dumps(items, indent=1))
        return
    if not work:
        print("Nothing is left to train.")
        return
    rows = [
        [
            f"{one.row}, {one.what}",
            f"{'at most ' if one.each.at_most else ''}{one.each.seconds:,.0f} s",
            f"{one.each.peak_memory_bytes / 1e9:.2f} GB",
            str(one.to_do),
        ]
        for one in work
    ]
    total = sum(one.each.seconds * one.to_do for one in work)
    print(numbers_table(["Training", "Time each", "Peak memory", "To do"], rows))
    workers = max(1, slots.workers)
    print(
        f"\nAbout {clock(total / min(workers, len(comparison.trainings)))} of training, "
        f"{count(workers, 'run')} at a time, plus loading and scoring."
    )


def perform(comparison: Comparison, registry: Registry, folder: Path) -> tuple[Leaderboard, int]:
    """Do the runs and write the leaderboard in `folder`. Returns it, and the exit status."""
    status = 0
    try:
        execute(comparison)
    except KeyboardInterrupt as stop:
        status = TERMINATED if isinstance(stop, Terminated) else INTERRUPTED
        comparison.progress.say(
            "\nInterrupted. Finished runs are kept, and the same command does the rest."
        )
    board = finish(comparison, registry, folder)
    return board, status or (FAILED if any(cell.status == "failed" for cell in board.cells) else 0)


def finish(comparison: Comparison, registry: Registry, folder: Path) -> Leaderboard:
    board = comparison.leaderboard()
    texts = {file: registry.formats[name].render(board) for name, file in _FILES.items()}
    try:
        for file, text in (texts | {EXAMPLES: examples_json(board)}).items():
            write_text(folder / file, text)
    except OSError as error:
        raise HarnessError(
            f"Cannot write the leaderboard in {folder}: {error.strerror}. Finished runs are kept. "
            "Mend that, and run the same command again."
        ) from error
    written = " and ".join(str(folder / name) for name in _FILES.values())
    comparison.progress.say(f"Wrote {written}\n")
    return board
