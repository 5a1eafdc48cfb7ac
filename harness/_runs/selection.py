"""Chooses a cell's settings from its grid. It never looks at a prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from .._leaderboard.board import WARNING, Score
from .._leaderboard.metrics import best_of
from .job import Job
from .store import Result, Store


@dataclass(frozen=True)
class Trial:
    """One point of a grid, with the seeds that are done."""

    job: Job
    results: Sequence[Result]

    @classmethod
    def load(cls, job: Job, store: Store) -> Self:
        # An unsupported cell can share a fingerprint with one that ran.
        seeds = () if job.unsupported else job.plan.seeds
        return cls(job, list(filter(None, (store.load(job.fingerprint(seed)) for seed in seeds))))

    @property
    def score(self) -> float | None:
        """On the selecting examples: the mean over seeds of each one's best epoch."""
        each = [result.selecting for result in self.results if result.selecting]
        return Score.over([epochs[best_of(epochs)] for epochs in each]).mean

    @property
    def warnings(self) -> list[str]:
        if not (self.job.selecting and self.results) or self.score is not None:
            return []
        return [
            f"{WARNING}the score on {self.job.selecting.title} is undefined, so it could not "
            "choose: the first settings or the first epoch were taken."
        ]


def choose(trials: Sequence[Trial]) -> Trial:
    return trials[best_of([trial.score for trial in trials])]


def describe_choice(chosen: Trial, trials: Sequence[Trial]) -> dict[str, Any]:
    job = chosen.job
    if job.selecting is None:
        return {}
    return {
        "on": job.cell.protocol.select,
        "examples": len(job.selecting.items),
        "optimistic": job.cell.protocol.select == job.cell.protocol.split,
        "epochs": [min(job.schedule.epochs, 1 + best_of(one.selecting)) for one in chosen.results],
        "grid": [
            {
                "learning_rate": trial.job.schedule.learning_rate,
                "batch_size": trial.job.schedule.batch_size,
                "score": trial.score,
                "runs": len(trial.results),
                "train_seconds": round(sum(one.cost["train_seconds"] for one in trial.results), 3),
            }
            for trial in trials
        ],
    }
