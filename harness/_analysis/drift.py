"""Section 6.4: how far each method moves the pretrained weights, and how its loss falls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._contracts.formats import Chart, Line
from .._errors import HarnessError, unknown
from .._leaderboard.board import Leaderboard
from .._leaderboard.files import BOARD
from .._progress import Progress
from .._runs.curves import loss_curve, over_seeds
from .._runs.store import Result, Store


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
                lines={row: loss_curve(results) for row, results in rows.items()},
            ),
        )
        for (task, title), rows in _results(out, progress).items()
    ]


def _results(out: Path, progress: Progress) -> Mapping[tuple[str, str], Mapping[str, list[Result]]]:
    board, store = Leaderboard.read(out / BOARD), Store(out, progress)
    found: dict[tuple[str, str], dict[str, list[Result]]] = {}
    for cell in board.cells:
        name = board.name(cell)
        if cell.status != "complete":
            progress.say(f"warning: {name} on {cell.task} is {cell.status}, and left out.")
            continue
        results = [result for run in cell.runs if (result := store.load(run))]
        if len(results) < len(cell.runs):
            raise HarnessError(f"{out} lacks runs of {name}. Run the comparison again.")
        found.setdefault((cell.task, board.tasks[cell.task].title), {})[name] = results
    if not found:
        raise HarnessError(f"The leaderboard in {out} has no complete cell. Finish the comparison.")
    return found


def _distances(results: Sequence[Result], matrix: str) -> Line:
    if matrix not in results[0].drift[0]:
        raise unknown("matrix", matrix, results[0].drift[0])
    seeds = [[layer[matrix] for layer in result.drift] for result in results]
    return over_seeds(range(1, len(seeds[0]) + 1), seeds)
