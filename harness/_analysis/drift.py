"""Section 6.4: how far each method moves the pretrained weights, and how its loss falls."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .._contracts.formats import Chart, Line
from .._errors import HarnessError, check_format, summarise, unknown
from .._leaderboard.board import FORMAT
from .._progress import Progress
from .._runs.store import Result, Store

_POINTS_PER_CURVE = 50


@dataclass(frozen=True, kw_only=True)
class Drift:
    task: str
    distances: Chart
    losses: Chart


def analyze_drift(out: Path, matrix: str, progress: Progress) -> list[Drift]:
    """For each task on the leaderboard in `out`, from its stored runs."""
    return [
        Drift(
            task=task,
            distances=Chart(
                title=f"{title}: L1 distance of the {matrix} matrix from its pretrained value",
                x_label="Layer",
                y_label="L1 distance",
                lines={row: _distances(results, matrix) for row, results in rows.items()},
                categorical=True,
            ),
            losses=Chart(
                title=f"{title}: training loss",
                x_label="Step",
                y_label="Loss",
                lines={row: _losses(results) for row, results in rows.items()},
            ),
        )
        for (task, title), rows in _results(out, progress).items()
    ]


def _results(out: Path, progress: Progress) -> Mapping[tuple[str, str], Mapping[str, list[Result]]]:
    try:
        board = json.loads((out / "leaderboard.json").read_bytes())
        version, cells, tasks = board["format"], board["cells"], board["tasks"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise HarnessError(
            f"Cannot read the leaderboard in {out} ({summarise(error)}). "
            "Give the --out folder of a `harness compare`."
        ) from error
    check_format(out, version, FORMAT)
    store = Store(out, progress)
    name = "row" if len({cell["model"] for cell in cells}) > 1 else "method"
    found: dict[tuple[str, str], dict[str, list[Result]]] = {}
    for cell in cells:
        if cell["status"] != "complete":
            progress.say(
                f"warning: {cell[name]} on {cell['task']} is {cell['status']}, and left out."
            )
            continue
        results = [result for run in cell["runs"] if (result := store.load(run))]
        if len(results) < len(cell["runs"]):
            raise HarnessError(f"{out} lacks runs of {cell[name]}. Run the comparison again.")
        task = (cell["task"], tasks[cell["task"]]["title"])
        found.setdefault(task, {})[cell[name]] = results
    if not found:
        raise HarnessError(f"The leaderboard in {out} has no complete cell. Finish the comparison.")
    return found


def _distances(results: Sequence[Result], matrix: str) -> Line:
    if matrix not in results[0].drift[0]:
        raise unknown("matrix", matrix, results[0].drift[0])
    seeds = [[layer[matrix] for layer in result.drift] for result in results]
    return _over_seeds(range(1, len(seeds[0]) + 1), seeds)


def _losses(results: Sequence[Result]) -> Line:
    """Averaged in windows, since a single batch's loss is mostly noise."""
    losses = np.array([result.losses for result in results])  # [seeds, steps]
    if not losses.size:
        return Line(x=[], y=[])
    steps = np.arange(losses.shape[1])
    windows = np.array_split(steps, min(_POINTS_PER_CURVE, -(-len(steps) // 10)))
    means = np.transpose([losses[:, window].mean(axis=1) for window in windows])
    return _over_seeds([int(window[-1]) + 1 for window in windows], means)


def _over_seeds(x: Sequence[float], seeds: ArrayLike) -> Line:
    values = np.asarray(seeds)
    sd = values.std(axis=0, ddof=1).tolist() if len(values) > 1 else None
    return Line(x=list(x), y=values.mean(axis=0).tolist(), sd=sd)
