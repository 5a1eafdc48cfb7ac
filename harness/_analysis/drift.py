"""Section 6.4: how far each method moves the pretrained weights, and how its loss falls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._contracts.errors import HarnessError, unknown
from .._contracts.formats import Chart, Line
from .._progress import Progress
from .._results.curves import loss_curve, over_seeds
from .._results.leaderboard import Leaderboard
from .._store.leaderboards import BOARD
from .._store.results import MATRICES, Result, ResultStore


@dataclass(frozen=True, kw_only=True)
class Drift:
    """The two charts of one task."""

    task: str
    distances: Chart
    losses: Chart


def analyze_drift(out: Path, matrix: str, progress: Progress) -> list[Drift]:
    """For each task on the leaderboard in `out`, from its stored runs."""
    if matrix not in MATRICES:
        raise unknown("matrix", matrix, MATRICES)
    return [
        Drift(
            task=task,
            distances=Chart(
                title=f"{title}: L1 distance of the {matrix} matrix from its pretrained value",
                x_label="Layer",
                y_label="L1 distance",
                lines=_distances(rows, matrix, progress),
                categorical=True,
            ),
            losses=Chart(
                title=f"{title}: training loss",
                x_label="Step",
                y_label="Loss",
                lines={row: loss_curve(results) for row, results in rows.items()}
                | {
                    f"{row}: its own term": loss_curve(results, term=True)
                    for row, results in rows.items()
                    if results[0].loss_terms
                },
            ),
        )
        for (task, title), rows in _results(out, progress).items()
    ]


def _results(out: Path, progress: Progress) -> Mapping[tuple[str, str], Mapping[str, list[Result]]]:
    board, store = Leaderboard.read(out / BOARD), ResultStore(out, progress)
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


def _distances(
    rows: Mapping[str, Sequence[Result]], matrix: str, progress: Progress
) -> dict[str, Line]:
    lines = {}
    for row, results in rows.items():
        depth = min(len(result.drift) for result in results)
        layers = [i for i in range(depth) if all(matrix in result.drift[i] for result in results)]
        if not depth:
            progress.say(f"warning: {row} has no drift, which is recorded for BERT's family alone.")
        elif len(layers) < depth:
            progress.say(
                f"warning: {row} has no drift for a {matrix} matrix that it replaced or adapted."
            )
        if layers:
            seeds = [[result.drift[layer][matrix] for layer in layers] for result in results]
            lines[row] = over_seeds([layer + 1 for layer in layers], seeds)
    return lines
