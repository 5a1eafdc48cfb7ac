"""Section 6.5: train on k examples, and score those that share a description with them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._errors import HarnessError
from .._leaderboard.board import Leaderboard, Score
from .._progress import Progress
from .._runs.job import Job
from .._runs.notes import cap_notes, describe_grid, source_notes
from .._runs.retrieval import Retrieval
from .._runs.scoring import score_subset


@dataclass(frozen=True, kw_only=True)
class Point:
    k: int
    examples: int
    """How many scored examples qualify."""
    scores: dict[str, dict[str, Score] | str]
    """By row: its metrics, or why it has none."""
    notes: list[str]


def check_jobs(jobs: Sequence[Job], k: int) -> None:
    """Every row must be scored on the same examples."""
    retrievers = {job.cell.method.retriever for job in jobs if not job.unsupported} - {None}
    if len(retrievers) != 1 or len({job.cell.protocol.name for job in jobs}) != 1:
        raise HarnessError(
            "This analysis takes one task, one retriever, and an injector that retrieves, "
            "such as --injectors ok --task sst2."
        )
    if any(job.selecting for job in jobs):
        raise HarnessError(
            "This analysis scores the last epoch of one setting. Give one --lr and one "
            "--batch-size, under the quick or the standard preset."
        )
    if len({job.train.digest for job in jobs}) != 1:
        raise HarnessError(
            "These models train on different tasks. Give --train-on or --formulation."
        )
    if len(jobs[0].train.items) < k:
        raise HarnessError(f"{jobs[0].train.title} has fewer than {k} examples. Lower --k.")


def rescore(jobs: Sequence[Job], board: Leaderboard, progress: Progress) -> Point:
    job = next(job for job in jobs if job.cell.method.retriever and not job.unsupported)
    subset = sharing_examples(job, progress)
    scores: dict[str, dict[str, Score] | str] = {}
    for cell in board.cells:
        if cell.status != "complete" or not subset:
            scores[board.name(cell)] = cell.status if subset else "no examples"
        else:
            scores[board.name(cell)] = score_subset(
                board.tasks[cell.task], cell.predictions, subset
            )
    return Point(k=len(job.train.items), examples=len(subset), scores=scores, notes=_notes(jobs))


def _notes(jobs: Sequence[Job]) -> list[str]:
    schedule = describe_grid(jobs[0].cell.protocol.grid)
    notes = [
        f"Trained for {schedule}. Every seed trains on the same k examples, so the SD leaves out "
        "the luck of that sample."
    ]
    for job in jobs:
        notes += [
            *source_notes(job),
            *(f"{job.cell.method.label}: {cap}" for cap in cap_notes(job)),
        ]
    return list(dict.fromkeys(notes))


def sharing_examples(job: Job, progress: Progress) -> list[int]:
    """Before any cap, as the paper's `cs(x)` is, so that no row or seed changes the choice."""
    assert job.cell.method.retriever is not None
    retrieval = Retrieval(job.cell.method.retriever, job.knowledge, progress)
    train, scored = (
        retrieval.hits([example.query for example in split.items], split.title)
        for split in (job.train, job.scored)
    )
    owners = np.repeat(np.arange(len(job.scored.items)), np.diff(scored.bounds))
    return [int(index) for index in np.unique(owners[np.isin(scored.entries, train.entries)])]
