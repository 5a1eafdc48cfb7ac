"""The steps of a comparison, in order: plan, execute, collect, write."""

from pathlib import Path
from typing import NamedTuple

from .._contracts.errors import HarnessError
from .._executors.dispatch import execute
from .._executors.jobs import JobQueue
from .._plan.comparison import load_comparison
from .._plan.hardware import find_device
from .._plan.inputs import Inputs
from .._plan.plan import make_plan
from .._plan.request import Request
from .._plugins.registry import Registry
from .._progress import ConsoleProgress
from .._results.collect import collect
from .._results.leaderboard import Leaderboard
from .._store.history import in_use, write_board
from .._store.leaderboards import BOARD
from .announce import describe_plan, describe_work

_FILES = {"json": BOARD, "markdown": "leaderboard.md"}


class Outcome(NamedTuple):
    """How a comparison ended. An interrupted one still has a leaderboard of its finished runs."""

    leaderboard: Leaderboard
    interruption: KeyboardInterrupt | None


def plan_comparison(request: Request, registry: Registry) -> JobQueue:
    """Resolve the request, load its data, and find the runs that are not stored yet."""
    progress = ConsoleProgress()
    inputs = Inputs(registry, request.data_dir, progress, download=True)

    def prepare() -> JobQueue:
        plan = make_plan(request, inputs, recalling=True)
        progress.say("\n".join(describe_plan(plan)))
        return JobQueue(load_comparison(plan, inputs))

    queue = prepare()
    trains_here = queue.jobs and request.executor == "local"
    if trains_here and find_device(request) != queue.comparison.plan.device:
        progress.say(
            "This machine's device has changed since the last command, and so the plan is:"
        )
        queue = prepare()
    progress.say("\n".join(describe_work(queue)) + "\n")
    return queue


def run_comparison(queue: JobQueue, folder: Path | None = None) -> Outcome:
    """Do the pending runs, score all of them, and write the leaderboard in `folder` or `--out`."""
    out = queue.comparison.plan.request.out
    with in_use(out):
        return _run_and_write(queue, folder or out)


def _run_and_write(queue: JobQueue, folder: Path) -> Outcome:
    comparison, interruption = queue.comparison, None
    try:
        execute(queue)
    except KeyboardInterrupt as stop:
        interruption = stop
        comparison.progress.say(
            "\nInterrupted. Finished runs are kept, and the same command does the rest."
        )
    try:
        leaderboard = collect(comparison, queue.failures, folder)
        formats = comparison.registry.formats
        files = {file: formats[name].render(leaderboard) for name, file in _FILES.items()}
        write_board(folder, files, leaderboard.changes)
    except OSError as error:
        raise HarnessError(
            f"Cannot write the leaderboard in {folder}: {error.strerror}. Finished runs are kept, "
            "so run the same command again once the folder can be written."
        ) from error
    written = " and ".join(str(folder / name) for name in files)
    comparison.progress.say("\n".join([f"Wrote {written}", *leaderboard.left_out()]) + "\n")
    return Outcome(leaderboard, interruption)
