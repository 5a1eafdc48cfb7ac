"""`harness analyze drift` and `harness analyze low-resource`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option, Typer

from .._contracts.errors import HarnessError
from .._contracts.reporting import Chart, Line
from .._data.own.naming import short_name
from .._plugins.registry import Registry, installed_plugins
from .._progress import ConsoleProgress
from .._storage import DEFAULT_OUT, write_text
from . import arguments as flags
from .arguments import numbers_table

if TYPE_CHECKING:
    from .analyses import Point

app = Typer(no_args_is_help=True, help="Why a method works: a table and a plot.")

# The presets' three epochs in batches of 32 would make three updates of eight examples.
_LOW_RESOURCE = {"injectors": ["ok"], "task": ["sst2"], "epochs": 10, "batch_size": 8}


@app.command()
def drift(
    out: Annotated[
        Path, Argument(metavar="[DIR]", help="The --out folder of a comparison.")
    ] = DEFAULT_OUT,
    matrix: Annotated[
        str, Option(metavar="NAME", help="query, key, value, attention_output, output, or this.")
    ] = "intermediate",
    as_json: flags.AsJson = False,
) -> None:
    """How far each layer moved from its pretrained weights, and the loss curves."""
    from .analyses import analyze_drift

    registry = installed_plugins()
    analyses = analyze_drift(out, matrix, ConsoleProgress())
    for analysis in analyses:
        if analysis.distances.lines:
            _draw(
                registry, analysis.distances, out / "analysis" / f"drift-{analysis.task}-{matrix}"
            )
        _draw(registry, analysis.losses, out / "analysis" / f"loss-{analysis.task}")
    if as_json:
        print(json.dumps([asdict(analysis) for analysis in analyses], indent=1))
        return
    for analysis in analyses:
        losses = analysis.losses.lines
        lines = {row: analysis.distances.lines.get(row, Line(x=[], y=[])) for row in losses}
        depth = int(max((layer for line in lines.values() for layer in line.x), default=0))
        rows = [
            [row, *(_at_layer(line, layer + 1) for layer in range(depth)), _at(losses[row], -1, 3)]
            for row, line in lines.items()
        ]
        header = ["Method", *(f"Layer {layer + 1}" for layer in range(depth)), "Final loss"]
        print(f"{analysis.distances.title}\n\n{numbers_table(header, rows)}\n")


@app.command("low-resource")
def low_resource(
    context: Context,
    k: Annotated[str, Option(metavar="N,...", help="Training examples.")] = "8,16,32,64",
    injectors: Annotated[flags.Names, Option(metavar="NAME,...", help="[default: ok]")] = None,
    task: Annotated[flags.Names, Option(metavar="NAME", help="[default: sst2]")] = None,
    retrievers: flags.Retrievers = None,
    knowledge: flags.Knowledge = None,
    model: flags.Models = None,
    preset: flags.Preset = None,
    config: flags.Config = None,
    set: flags.Assignments = None,
    seeds: flags.Seeds = None,
    epochs: Annotated[int | None, Option(metavar="N", help="[default: 10]")] = None,
    lr: flags.LearningRate = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="[default: 8]")] = None,
    precision: flags.Precision = None,
    device: flags.DeviceKind = None,
    workers: flags.Workers = None,
    plugin: flags.Plugins = None,
    data_dir: flags.DataDir = None,
    out: flags.Out = None,
    as_json: flags.AsJson = False,
) -> None:
    """Train on k examples, and score the ones whose descriptions occurred in training."""
    from .._compare import plan_comparison, run_comparison
    from .analyses import check_runs, rescore
    from .compare import FAILED, exit_status

    if not all(part.strip().isdecimal() and int(part) > 0 for part in k.split(",")):
        raise HarnessError(f"--k takes whole numbers above 0, as in 8,16,32,64, not {k}.")
    request = flags.request_from(context.params, _LOW_RESOURCE)
    registry = installed_plugins(request.plugin)
    folder, worst = request.out / "analysis", 0
    task_name = short_name(request.task[0]).replace("/", "-")
    points: list[Point] = []
    # The largest first, so that one which is too large is refused before any training.
    for size in sorted({int(part) for part in k.split(",")}, reverse=True):
        comparison = plan_comparison(request.model_copy(update={"limit": size}), registry)
        check_runs(runs := comparison.first_runs, size)
        outcome = run_comparison(comparison, folder / f"{task_name}-k{size}")
        board, status = outcome.leaderboard, exit_status(outcome)
        if status > FAILED:
            raise Exit(status)
        points.insert(0, rescore(runs, board, ConsoleProgress()))
        worst = max(worst, status)

    [column] = board.tasks.values()
    chart = Chart(
        title=f"{column.title}: examples that share a description with the k trained on",
        x_label="k",
        y_label=f"{column.metrics[0]}, %",
        lines={row: _curve(points, row, column.metrics[0]) for row in points[0].scores},
        categorical=True,
    )
    name = f"low-resource-{task_name}"
    _draw(registry, chart, folder / name)
    numbers = json.dumps([asdict(point) for point in points], indent=1)
    write_text(folder / f"{name}.json", numbers)
    if as_json:
        print(numbers)
    else:
        rows = [[row, *(_cell(point, row) for point in points)] for row in chart.lines]
        rows.append(["Examples scored", *(f"{point.examples:,}" for point in points)])
        print(f"{chart.title}. Preset {board.preset}; {'/'.join(column.metrics)} in percent.\n")
        print(numbers_table(["Method", *(f"k = {point.k}" for point in points)], rows))
        notes = [*points[0].notes, f"The leaderboards in {folder} score all the dev examples."]
        print("", *(f"- {note}" for note in notes), sep="\n")
    raise Exit(worst)


def _curve(points: Sequence[Point], row: str, metric: str) -> Line:
    scores = {
        p.k: row_scores[metric] for p in points if isinstance(row_scores := p.scores[row], dict)
    }
    means = {k: 100 * score.mean for k, score in scores.items() if score.mean is not None}
    return Line(
        x=list(means), y=list(means.values()), sd=[100 * (scores[k].sd or 0) for k in means]
    )


def _cell(point: Point, row: str) -> str:
    scores = point.scores[row]
    return scores if isinstance(scores, str) else " / ".join(map(str, scores.values()))


def _at_layer(line: Line, layer: int) -> str:
    return _at(line, list(line.x).index(layer), 1) if layer in line.x else "–"


def _at(line: Line, index: int, digits: int) -> str:
    if not -len(line.y) <= index < len(line.y):
        return "–"
    return f"{line.y[index]:.{digits}f}" + (f" ± {line.sd[index]:.{digits}f}" if line.sd else "")


def _draw(registry: Registry, chart: Chart, path: Path) -> None:
    drawn = registry.hook.harness_draw(chart=chart, path=path)
    ConsoleProgress().say(f"Wrote {drawn}" if drawn else "warning: no plugin draws charts.")
