"""The analyses of sections 6.4 and 6.5 of the OK-Transformer paper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._contracts.errors import HarnessError, unknown
from .._contracts.models import MATRICES
from .._contracts.reporting import Chart, Line
from .._contracts.results import Score
from .._plan.run import Run
from .._plan.wording import describe_grid
from .._progress import Progress
from .._results.cells import loss_curve, over_seeds
from .._results.files import BOARD
from .._results.leaderboard import Leaderboard
from .._results.result import Result
from .._results.scores import score_subset
from .._results.store import ResultStore
from .._run.notes import cap_notes, source_notes
from .._run.retrieval import Retrieval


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
            progress.say(f"warning: {row} has no recorded drift.")
        elif len(layers) < depth:
            progress.say(
                f"warning: {row} has no drift for a {matrix} matrix that it replaced or adapted."
            )
        if layers:
            seeds = [[result.drift[layer][matrix] for layer in layers] for result in results]
            lines[row] = over_seeds([layer + 1 for layer in layers], seeds)
    return lines


@dataclass(frozen=True, kw_only=True)
class Point:
    """The scores after training on k examples."""

    k: int
    examples: int
    """How many scored examples qualify."""
    scores: dict[str, dict[str, Score] | str]
    """By row: its metrics, or why it has none."""
    notes: list[str]


def check_runs(runs: Sequence[Run], k: int) -> None:
    """Every row must be scored on the same examples."""
    retrievers = {run.cell.method.retriever for run in runs if not run.unsupported} - {None}
    if len(retrievers) != 1 or len({run.cell.task_name for run in runs}) != 1:
        raise HarnessError(
            "This analysis takes one task, one retriever, and an injector that retrieves, "
            "such as --injectors ok --task sst2."
        )
    if runs[0].fold:
        raise HarnessError("This analysis scores the dev split. Take `folds` out of the config.")
    if any(run.validation for run in runs):
        raise HarnessError(
            "This analysis scores the last epoch of one setting. Give one --lr and one "
            "--batch-size, under the quick or the standard preset."
        )
    if len({run.train.digest for run in runs}) != 1:
        raise HarnessError(
            "These models train on different tasks. Give --train-on or --formulation."
        )
    if len(runs[0].train.items) < k:
        raise HarnessError(f"{runs[0].train.title} has fewer than {k} examples. Lower --k.")


def rescore(runs: Sequence[Run], board: Leaderboard, progress: Progress) -> Point:
    run = next(run for run in runs if run.cell.method.retriever and not run.unsupported)
    subset = sharing_examples(run, progress)
    scores: dict[str, dict[str, Score] | str] = {}
    for cell in board.cells:
        if cell.status != "complete" or not subset:
            scores[board.name(cell)] = cell.status if subset else "no examples"
        else:
            scores[board.name(cell)] = score_subset(board.tasks[cell.task], cell, subset)
    return Point(k=len(run.train.items), examples=len(subset), scores=scores, notes=_notes(runs))


def _notes(runs: Sequence[Run]) -> list[str]:
    schedule = describe_grid(runs[0].cell.usual_grid)
    notes = [
        f"Trained for {schedule}. Every seed trains on the same k examples, so the SD leaves out "
        "the luck of that sample."
    ]
    for run in runs:
        notes += [
            *map(str, source_notes(run)),
            *(f"{run.cell.method.label}: {cap}" for cap in cap_notes(run)),
        ]
    return list(dict.fromkeys(notes))


def sharing_examples(run: Run, progress: Progress) -> list[int]:
    """Before any cap, as the paper's `cs(x)` is, so that no row or seed changes the choice."""
    assert run.cell.method.retriever is not None
    assert run.knowledge is not None
    retrieval = Retrieval(run.cell.method.retriever, run.knowledge, progress, run.plan.device.kind)
    train, scored = (
        retrieval.hits([example.query for example in split.items], split.title)
        for split in (run.train, run.scored)
    )
    owners = np.repeat(np.arange(len(run.scored.items)), np.diff(scored.bounds))
    return [int(index) for index in np.unique(owners[np.isin(scored.entries, train.entries)])]
