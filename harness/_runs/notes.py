"""What a reader must know about a cell. Each note stands alone, so a table lists it once."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._contracts.injectors import RetrievingInjector
from .._training.schedule import Schedule
from .job import Job
from .store import Result


def notes_on(job: Job, results: Sequence[Result]) -> Iterator[str]:
    if job.unsupported:
        return
    cell, train, scored = job.cell, job.train, job.scored
    title, label = cell.task.title, cell.method.label
    yield (
        f"{title}: {'/'.join(cell.task.metrics)} on {len(scored.items):,} dev examples, after the "
        f"last epoch. Trained on {len(train.items):,}: {describe_schedule(cell.schedule)}."
    )
    if cell.task.note:
        yield cell.task.note
    if len(train.items) == job.plan.request.limit and len(train.items) < train.rows:
        yield f"{title}: --limit kept {len(train.items):,} of {train.rows:,} training examples."
    sizes = [source.size_note for source in job.context.sources.values()]
    yield from filter(None, [train.size_note, scored.size_note, *sizes])

    injector = cell.method.injector.plugin
    if cell.method.retriever and isinstance(injector, RetrievingInjector):
        yield (
            f"{label}: at most {injector.max_knowledge} descriptions per example from "
            f"{job.knowledge.title}, each cut at {injector.description_length} tokens."
        )
    for result in results[:1]:
        if any(result.cut.values()):
            yield (
                f"{label}: {result.cut['train']:,} training and {result.cut['scored']:,} scored "
                f"examples of {title} were cut to fit {result.max_length} tokens."
            )
        for stage in result.stages:
            yield f"{label}: {_describe_stage(stage, job)}"


def describe_schedule(schedule: Schedule) -> str:
    return (
        f"{count(schedule.epochs, 'epoch')}, learning rate {schedule.learning_rate:g}, "
        f"batch {schedule.batch_size}, at most {schedule.max_length} tokens"
    )


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _describe_stage(stage: Mapping[str, Any], job: Job) -> str:
    sources = " and ".join(source.title for source in job.context.sources.values())
    texts = f"{stage['texts']:,} texts"
    if stage["capped"]:
        texts = f"a cap of {stage['texts']:,} of the {stage['texts_available']:,} texts"
    loss = stage["held_out_loss"]
    sharing = " All seeds share this stage, so the SD leaves out its variance."
    return (
        f"{stage['objective']} for {count(stage['epochs'], 'epoch')} on {texts}"
        f"{f' of {sources}' if sources else ''}; held-out loss {loss['before']:.2f} before, "
        f"{loss['after']:.2f} after.{sharing if len(job.plan.seeds) > 1 else ''}"
    )
