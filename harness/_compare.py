"""`harness.compare`, which takes a comparison through its steps: plan, execute and score."""

import re
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from ._contracts.errors import HarnessError
from ._contracts.injectors import Injector
from ._contracts.results import Cell
from ._plan.inputs import Inputs
from ._plan.objects import Objects
from ._plan.plan import make_plan
from ._plan.request import Request, make_request
from ._plan.sweep import read_sweep
from ._plugins.registry import Registry, installed_plugins
from ._progress import ConsoleProgress
from ._results.curves import Point, sweep_chart, sweep_json, sweep_points
from ._results.files import BOARD, write_board
from ._results.leaderboard import Leaderboard
from ._run.announce import describe_plan, describe_work
from ._run.collect import collect
from ._run.execute import execute
from ._run.jobs import Comparison
from ._run.tuning import tune
from ._storage import write_text

_Injector = str | Injector | type[Injector]


def compare(
    injectors: _Injector | Sequence[_Injector] | None = None,
    task: str | Sequence[str] | None = None,
    *,
    config: str | PathLike[str] | None = None,
    **options: Any,
) -> Leaderboard:
    """Train each injector on each task, store the results, and return the leaderboard.

    An injector is a name, a class or an instance, and so is each of any `retrievers`.
    `options` are the keys of a config file, such as `seeds=5`, `lr=[1e-5, 2e-5]` or
    `set={"ok.site": "cls"}`. Bad input raises HarnessError. A failed run raises nothing: its cell
    has the status `failed`, and no score.
    """

    objects = Objects(_plain({"injectors": injectors, "task": task, **options}))
    request = make_request(objects.options, Path(config) if config else None)
    registry = objects.added_to(installed_plugins(request.plugin))
    outcome = do_request(objects.in_this_process(request), registry)
    if outcome.interruption:
        raise outcome.interruption
    return outcome.leaderboard


def _plain(value: object) -> Any:
    """The value as a TOML file would give it."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(Path(value)) if isinstance(value, PathLike) else value


class Outcome(NamedTuple):
    """How a comparison ended. An interrupted one still has a leaderboard of its finished runs."""

    leaderboard: Leaderboard
    interruption: KeyboardInterrupt | None
    sweep: Sequence[Point] = ()
    """Under `--sweep`, each row's score at each value. The leaderboard is then the last value's."""


def do_request(request: Request, registry: Registry) -> Outcome:
    """One comparison after any tuning, or one for each value of a sweep."""
    if not request.sweep:
        return run_comparison(plan_comparison(_tuned(request, registry), registry))
    (name, requests), boards = read_sweep(request, registry), dict[str, Leaderboard]()
    inputs = Inputs(registry, request.data_dir, ConsoleProgress(), download=True)
    for each in requests.values():  # A bad value must not wait for the others' training.
        make_plan(each, inputs)
    folder = request.out / "sweep"
    for number, (value, each) in enumerate(requests.items(), start=1):
        inputs.progress.say(f"Sweep: {name}={value}")
        comparison = plan_comparison(_tuned(each, registry), registry)
        board, interruption, _ = run_comparison(comparison, folder / f"{number}-{_as_name(value)}")
        if interruption:
            return Outcome(board, interruption)
        boards[value] = board
    points = sweep_points(name, boards)
    write_text(folder / "sweep.json", sweep_json(points))
    for task in dict.fromkeys(point.task for point in points):
        chart = sweep_chart(name, task, points)
        drawn = registry.hook.harness_draw(chart=chart, path=folder / _as_name(task))
        inputs.progress.say(f"Wrote {drawn} and {folder / 'sweep.json'}\n")
    return Outcome(run_comparison(comparison).leaderboard, None, points)


def _as_name(text: str) -> str:
    return re.sub(r"[^\w.=-]+", "-", text)[-60:]


def _tuned(request: Request, registry: Registry) -> Request:
    if not request.tune:
        return request
    inputs = Inputs(registry, request.data_dir, ConsoleProgress(), download=True)

    def trial(asked: Request) -> Sequence[Cell]:
        outcome = run_comparison(Comparison(make_plan(asked, inputs)))
        if outcome.interruption:
            raise outcome.interruption
        return outcome.leaderboard.cells

    return tune(make_plan(request, inputs), trial)


def plan_comparison(request: Request, registry: Registry) -> Comparison:
    """Resolve the request, load its data, and find the runs that are not stored yet."""
    if request.sweep or (request.tune and not request.tuning):
        raise HarnessError("This takes a single comparison. Leave out --tune and --sweep.")
    progress = ConsoleProgress()
    inputs = Inputs(registry, request.data_dir, progress, download=True)
    plan = make_plan(request, inputs)
    progress.say("\n".join(describe_plan(plan)))
    comparison = Comparison(plan)
    progress.say("\n".join(describe_work(comparison)) + "\n")
    return comparison


def run_comparison(comparison: Comparison, folder: Path | None = None) -> Outcome:
    """Do the pending runs, score all of them, and write the leaderboard in `folder` or `--out`."""
    with comparison.store.in_use():
        return _run_and_write(comparison, folder or comparison.plan.request.out)


def _run_and_write(comparison: Comparison, folder: Path) -> Outcome:
    interruption = None
    try:
        execute(comparison)
    except KeyboardInterrupt as stop:
        interruption = stop
        comparison.progress.say(
            "\nInterrupted. Finished runs are kept, and the same command does the rest."
        )
    try:
        leaderboard = collect(comparison, folder)
        markdown = comparison.plan.inputs.registry.formats["markdown"].render(leaderboard)
        write_board(folder, leaderboard, markdown)
    except OSError as error:
        raise HarnessError(
            f"Cannot write the leaderboard in {folder}: {error.strerror}. Finished runs are kept, "
            "so run the same command again once the folder can be written."
        ) from error
    written = f"{folder / BOARD} and {folder / 'leaderboard.md'}"
    comparison.progress.say("\n".join([f"Wrote {written}", *leaderboard.left_out()]) + "\n")
    return Outcome(leaderboard, interruption)
