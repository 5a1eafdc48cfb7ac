"""Section 6.5: train on k examples, and score those that share a description with them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._contracts.errors import HarnessError
from .._contracts.results import Score
from .._plan.run import Run
from .._plan.wording import describe_grid
from .._progress import Progress
from .._results.leaderboard import Leaderboard
from .._results.notes import cap_notes, source_notes
from .._results.scores import score_subset
from .._run.retrieval import Retrieval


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
    retrievers = {run.cell.method.retriever for run in runs if not run.data.unsupported} - {None}
    if len(retrievers) != 1 or len({run.cell.setup.name for run in runs}) != 1:
        raise HarnessError(
            "This analysis takes one task, one retriever, and an injector that retrieves, "
            "such as --injectors ok --task sst2."
        )
    if runs[0].data.fold:
        raise HarnessError("This analysis scores the dev split. Take `folds` out of the config.")
    if any(run.data.validation for run in runs):
        raise HarnessError(
            "This analysis scores the last epoch of one setting. Give one --lr and one "
            "--batch-size, under the quick or the standard preset."
        )
    if len({run.data.train.digest for run in runs}) != 1:
        raise HarnessError(
            "These models train on different tasks. Give --train-on or --formulation."
        )
    if len(runs[0].data.train.items) < k:
        raise HarnessError(f"{runs[0].data.train.title} has fewer than {k} examples. Lower --k.")


def rescore(runs: Sequence[Run], board: Leaderboard, progress: Progress) -> Point:
    run = next(run for run in runs if run.cell.method.retriever and not run.data.unsupported)
    subset = sharing_examples(run, progress)
    scores: dict[str, dict[str, Score] | str] = {}
    for cell in board.cells:
        if cell.status != "complete" or not subset:
            scores[board.name(cell)] = cell.status if subset else "no examples"
        else:
            scores[board.name(cell)] = score_subset(
                board.tasks[cell.task], cell.predictions, subset
            )
    return Point(
        k=len(run.data.train.items), examples=len(subset), scores=scores, notes=_notes(runs)
    )


def _notes(runs: Sequence[Run]) -> list[str]:
    schedule = describe_grid(runs[0].cell.setup.grid)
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
    assert run.data.knowledge is not None
    retrieval = Retrieval(
        run.cell.method.retriever, run.data.knowledge, progress, run.plan.device.kind
    )
    train, scored = (
        retrieval.hits([example.query for example in split.items], split.title)
        for split in (run.data.train, run.data.scored)
    )
    owners = np.repeat(np.arange(len(run.data.scored.items)), np.diff(scored.bounds))
    return [int(index) for index in np.unique(owners[np.isin(scored.entries, train.entries)])]
