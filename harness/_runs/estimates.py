"""What each row of a comparison will cost, before any of it is trained."""

from collections.abc import Iterator
from dataclasses import dataclass

from .._contracts.injectors import MaskedLM
from .._training.estimate import Estimate, estimate_training
from .._training.masked_lm import prepare_masked_lm
from .comparison import Comparison
from .job import Job, stage_path
from .notes import describe_training
from .runner import Runner
from .units import Unit


@dataclass(frozen=True)
class Work:
    row: str
    what: str
    """A task's title, or that it is a stage."""
    each: Estimate
    to_do: int


def estimate_work(comparison: Comparison) -> Iterator[Work]:
    """An item per stage and per training that is not yet stored."""
    if not comparison.trainings:
        return
    runner = comparison.start()
    stages: dict[str, tuple[Job, MaskedLM]] = {}
    for unit in comparison.stages:
        job = comparison.jobs_of(unit)[0]
        stages |= {
            key: (job, one) for key, one in zip(job.weights[1:], job.pretraining, strict=True)
        }
    for weights, (job, stage) in stages.items():
        if not stage_path(weights).is_file():
            yield Work(comparison.name(job), "pretraining", _stage(runner, job, stage), 1)

    seeds: dict[str, list[Unit]] = {}
    for unit in comparison.trainings:
        seeds.setdefault(comparison.jobs_of(unit)[0].key(seed=0), []).append(unit)
    for units in seeds.values():
        jobs = comparison.jobs_of(units[0])
        estimate = _fine_tuning(runner, jobs[0])
        yield Work(comparison.name(jobs[0]), describe_training(jobs), estimate, len(units))


def _stage(runner: Runner, job: Job, stage: MaskedLM) -> Estimate:
    prepared = prepare_masked_lm(runner.load(job.checkpoint), stage)
    return estimate_training(runner.trainer(), prepared.model, prepared.training, prepared.schedule)


def _fine_tuning(runner: Runner, job: Job) -> Estimate:
    # Stages change the weights and not the cost, so they are left out.
    prepared = runner.prepare(job, 0, runner.load(job.checkpoint))
    return estimate_training(
        runner.trainer(),
        prepared.model,
        prepared.examples,
        job.schedule,
        prepared.matches,
        prepared.selecting,
    )
