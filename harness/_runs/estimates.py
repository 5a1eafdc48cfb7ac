"""What each row of a comparison will cost, before any of it is trained."""

from collections.abc import Iterator
from dataclasses import dataclass

from .._contracts.injectors import MaskedLM
from .._training.estimate import Estimate, estimate_training
from .._training.masked_lm import prepare_masked_lm
from .comparison import Comparison
from .job import Job
from .notes import describe_point
from .runner import Runner
from .stages import stage_path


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
    seeds: dict[str, list[list[Job]]] = {}
    for (training, _), jobs in comparison.trainings.items():
        seeds.setdefault(training, []).append(jobs)
    staged = set[str]()
    for each_seed in seeds.values():
        jobs = each_seed[0]
        row = comparison.name(jobs[0])
        for stage, weights in zip(jobs[0].pretraining, jobs[0].weights[1:], strict=True):
            if not (weights in staged or stage_path(weights).is_file()):
                staged.add(weights)
                yield Work(row, "pretraining", _stage(runner, jobs[0], stage), 1)
        tasks = " and ".join(dict.fromkeys(job.cell.protocol.task.title for job in jobs))
        if len(jobs[0].cell.protocol.grid) > 1:
            tasks += f" at {describe_point(jobs[0].schedule)}"
        yield Work(row, tasks, _fine_tuning(runner, jobs[0]), len(each_seed))


def _stage(runner: Runner, job: Job, stage: MaskedLM) -> Estimate:
    prepared = prepare_masked_lm(runner.load(job.checkpoint), stage)
    return estimate_training(runner.trainer(), prepared.model, prepared.training, prepared.schedule)


def _fine_tuning(runner: Runner, job: Job) -> Estimate:
    # Stages change the weights and not the cost, so they are left out.
    prepared = runner.prepare(job, 0, runner.load(job.checkpoint))
    schedule = job.schedule
    return estimate_training(
        runner.trainer(), prepared.model, prepared.examples, schedule, prepared.matches
    )
