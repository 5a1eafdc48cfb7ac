"""What each row of a comparison will cost, measured before any of it is trained."""

from collections.abc import Iterator
from dataclasses import dataclass

from .._contracts.hashing import digest
from .._executors.dispatch import checked_runner
from .._executors.jobs import Job, JobQueue
from .._plan.run import Run
from .._plan.wording import describe_training
from .._run.runner import Runner
from .._run.stages import each_stage, prepare_stage
from .._store.stages import stage_path
from .._training.estimate import Estimate, estimate_training


@dataclass(frozen=True)
class Forecast:
    """The estimated cost of one kind of training, and how many of them are pending."""

    row: str
    what: str
    """A task's title, or "pretraining"."""
    each: Estimate
    to_do: int


def estimate_jobs(queue: JobQueue) -> Iterator[Forecast]:
    if not queue.jobs:
        return
    runner, row_name = checked_runner(queue), queue.comparison.row_name
    stages: dict[str, dict[str, Run]] = {}
    seeds: dict[str, list[Job]] = {}
    for job in queue.jobs:
        run = queue.runs_of(job)[0]
        if job.is_pretraining:
            recipes = run.data.weight_fingerprints[1:]
            for recipe, weights in zip(recipes, run.stage_fingerprints, strict=True):
                if not stage_path(weights).is_file():
                    stages.setdefault(recipe, {})[weights] = run
        else:
            seeds.setdefault(digest(run.identity), []).append(job)

    for by_seed in stages.values():
        weights, run = next(iter(by_seed.items()))
        yield Forecast(row_name(run), "pretraining", _stage(runner, run, weights), len(by_seed))
    for jobs in seeds.values():
        runs = queue.runs_of(jobs[0])
        estimate = _fine_tuning(runner, runs[0])
        yield Forecast(row_name(runs[0]), describe_training(runs), estimate, len(jobs))


def _stage(runner: Runner, run: Run, weights: str) -> Estimate:
    pretrained = runner.load(run.data.model)
    stage, _, encoder = next(found for found in each_stage(pretrained, run) if found[1] == weights)
    prepared = prepare_stage(pretrained, encoder, stage, run.repeat)
    return estimate_training(runner.trainer(), prepared.model, prepared.training, prepared.schedule)


def _fine_tuning(runner: Runner, run: Run) -> Estimate:
    # Stages change the weights and not the cost, so they are left out.
    prepared = runner.prepare(run, runner.load(run.data.model))
    return estimate_training(
        runner.trainer(),
        prepared.model,
        prepared.train,
        run.schedule,
        prepared.matches,
        prepared.validation,
    )
