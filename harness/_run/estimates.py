"""What each row of a comparison will cost, predicted from a few of its own steps."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from .._contracts.hashing import digest
from .._contracts.stages import Edit
from .._model.frozen import Frozen
from .._plan.presets import Schedule
from .._plan.run import Run
from .._plan.wording import describe_training
from .batches import Matches, plan_batches
from .execute import checked_runner
from .jobs import Comparison, Job, stage_path
from .memory import peak_memory
from .optimizer import Optimizer
from .runner import Runner
from .stages import each_stage
from .trainer import Item, Items, Objective, Trainer

_BATCHES_SIZED = 500
_LEAST_STEPS, _LEAST_SECONDS = 3, 5.0


@dataclass(frozen=True)
class Estimate:
    seconds: float
    peak_memory_bytes: int
    at_most: bool
    """Whether later steps will be faster, as they are once a frozen encoder has read its rows."""


def estimate_training(
    trainer: Trainer,
    model: Objective[Item],
    items: Items[Item],
    schedule: Schedule,
    matches: Matches | None = None,
    validation: Sequence[Item] = (),
) -> Estimate:
    """`validation` is scored after each epoch. This changes the model's weights."""
    if not (schedule.steps(len(items)) and any(p.requires_grad for p in model.parameters())):
        with peak_memory(trainer.device.kind) as peak:
            model.to(trainer.device.kind)
            return Estimate(0, peak(), at_most=False)
    first_epoch = plan_batches(len(items), replace(schedule, epochs=1), 0, matches)
    batches = [[items[i] for i in batch] for batch in islice(first_epoch, _BATCHES_SIZED)]
    sizes = np.array([trainer.tokens(model, batch) for batch in batches])
    steps = schedule.steps(len(items))

    with peak_memory(trainer.device.kind) as peak:
        model.to(trainer.device.kind).train()
        optimizer = Optimizer(model, schedule, steps, trainer.device)

        def step(batch: Sequence[Item]) -> float:
            started = time.perf_counter()
            trainer.step(model, batch, optimizer, 0).sum().item()  # Waits for a GPU.
            return time.perf_counter() - started

        # The first update makes the optimizer's state, which the largest batch must find in place.
        largest = batches[sizes.argmax()]
        step(largest[:1])
        step(largest)
        # Batches of the usual size, and their median, since a busy moment can slow any one step.
        spent, rates = 0.0, list[float]()
        for index in np.abs(sizes - sizes.mean()).argsort()[: max(_LEAST_STEPS, len(sizes) // 2)]:
            spent += (seconds := step(batches[index]))
            rates.append(seconds / sizes[index])
            if len(rates) >= _LEAST_STEPS and spent >= _LEAST_SECONDS:
                break
        seconds = float(np.median(rates) * sizes.mean() * steps)
        best_weights = 0
        if validation:
            seconds += schedule.epochs * _scoring_seconds(trainer, model, validation)
            if trainer.device.kind == "cpu":  # The best epoch's weights wait in the host's memory.
                best_weights = sum(p.nbytes for p in model.parameters() if p.requires_grad)
        frozen = any(isinstance(module, Frozen) for module in model.modules())
        return Estimate(seconds, peak() + best_weights, at_most=frozen)


def _scoring_seconds(trainer: Trainer, model: Objective[Item], items: Sequence[Item]) -> float:
    micro_batch, started = next(trainer.micro_batches(model, items)), time.perf_counter()
    trainer.evaluate(model, micro_batch, lambda part: model.loss(part, part))[0].sum().item()
    share = trainer.tokens(model, micro_batch) / trainer.tokens(model, items)
    return (time.perf_counter() - started) / share


@dataclass(frozen=True)
class Forecast:
    """The estimated cost of one kind of training, and how many of them are pending."""

    row: str
    what: str
    """A task's title, or "pretraining"."""
    each: Estimate
    to_do: int


def estimate_jobs(comparison: Comparison) -> Iterator[Forecast]:
    if not comparison.jobs:
        return
    runner, row_name = checked_runner(comparison), comparison.plan.row_name
    stages: dict[str, dict[str, Run]] = {}
    seeds: dict[str, list[Job]] = {}
    for job in comparison.jobs:
        run = comparison.runs_of(job)[0]
        if job.is_pretraining:
            recipes = run.weight_fingerprints[1:]
            for recipe, weights in zip(recipes, run.stage_fingerprints, strict=True):
                if not stage_path(weights).is_file():
                    stages.setdefault(recipe, {})[weights] = run
        else:
            seeds.setdefault(digest(run.identity), []).append(job)

    for by_seed in stages.values():
        weights, run = next(iter(by_seed.items()))
        if estimate := _stage(runner, run, weights):
            yield Forecast(row_name(run.cell), "pretraining", estimate, len(by_seed))
    for jobs in seeds.values():
        runs = comparison.runs_of(jobs[0])
        estimate = _fine_tuning(runner, runs[0])
        yield Forecast(row_name(runs[0].cell), describe_training(runs), estimate, len(jobs))


def _stage(runner: Runner, run: Run, weights: str) -> Estimate | None:
    pretrained = runner.load(run)
    trainer, place = runner.trainer(), run.stage_fingerprints.index(weights)
    data, encoder = next(islice(each_stage(pretrained, run, trainer), place, None))
    if isinstance(stage := run.stages[place], Edit) or stage.augmentation:
        what = stage.title if isinstance(stage, Edit) else "the stage"
        why = "has no steps to time" if isinstance(stage, Edit) else "has yet to write its data"
        runner.progress.say(
            f"warning: the estimate leaves out {what} of {run.cell.method.label}, which {why}."
        )
        return None
    prepared = data.prepare(pretrained, encoder)
    return estimate_training(trainer, *prepared.trained, prepared.schedule)


def _fine_tuning(runner: Runner, run: Run) -> Estimate:
    # Stages change the weights and not the cost, so they are left out.
    prepared = runner.prepare(run, runner.load(run))
    return estimate_training(
        runner.trainer(),
        prepared.model,
        prepared.train,
        run.schedule,
        prepared.matches,
        prepared.validation,
    )
