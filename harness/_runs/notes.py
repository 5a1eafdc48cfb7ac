"""What a reader must know about a cell. Each note stands alone, so a table lists it once."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._contracts.injectors import MaskedLM
from .._contracts.tasks import Shape
from .._training.schedule import Schedule
from .job import Job
from .store import Result


def data_notes(job: Job) -> Iterator[str]:
    protocol, train, scored = job.cell.protocol, job.train, job.scored
    task = protocol.task
    # The formulation follows the model, so one column can hold both.
    put = f" as {protocol.shape} for {job.cell.model.name}" if task.shape is Shape.CLOZE else ""
    source = "" if protocol.trained_on == protocol.name else f" of {train.title}"
    yield (
        f"{task.title}{put}: {'/'.join(task.metrics)} on {len(scored.items):,} {protocol.split} "
        f"examples, after the last epoch. Trained on {len(train.items):,}{source}: "
        f"{describe_schedule(protocol.schedule)}."
    )
    if job.grouping:
        retriever, knowledge = job.grouping
        yield (
            f"Batches are not random: for every row, they group examples for which "
            f"{retriever.label} finds the same descriptions in {knowledge.title}."
        )
        yield from knowledge.notes
    if job.overlap:
        yield f"WARNING: {job.overlap}"
    yield from (note for split in (train, *job.context.splits.values()) for note in split.notes)
    yield from source_notes(job)


def source_notes(job: Job) -> Iterator[str]:
    """On the task, its scored examples and the knowledge, whatever was trained on."""
    task = job.cell.protocol.task
    if task.note:
        yield task.note
    yield from job.scored.notes
    yield from (note for source in job.context.sources.values() for note in source.notes)


def method_notes(job: Job, results: Sequence[Result]) -> Iterator[str]:
    title = job.cell.protocol.task.title
    if job.leak:
        yield f"WARNING: {job.leak}"
    yield from cap_notes(job)
    for extra in job.auxiliary:
        yield f"for {title}, also trained on {len(extra.items):,} examples of {extra.title}."
        yield from extra.notes
    for result in results[:1]:
        if job.cell.method.retrieving:
            train, scored = result.matched["train"], result.matched["scored"]
            yield (
                f"{'' if train and scored else 'WARNING: '}{train:.1%} of the training and "
                f"{scored:.1%} of the scored examples of {title} retrieved something."
            )
        for stage, report in zip(job.pretraining, result.stages, strict=True):
            yield _describe_stage(stage, report, job)
        if any(result.cut.values()):
            yield (
                f"{result.cut['train']:,} training and {result.cut['scored']:,} scored "
                f"examples of {title} were cut to fit {result.max_length} tokens."
            )


def cap_notes(job: Job) -> Iterator[str]:
    if injector := job.cell.method.retrieving:
        yield (
            f"at most {injector.max_knowledge} descriptions per example from "
            f"{job.knowledge.title}, each cut at {injector.description_length} tokens."
        )


def describe_schedule(schedule: Schedule) -> str:
    return (
        f"{count(schedule.epochs, 'epoch')}, learning rate {schedule.learning_rate:g}, "
        f"batch {schedule.batch_size}, at most {schedule.max_length} tokens"
    )


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _describe_stage(stage: MaskedLM, report: Mapping[str, Any], job: Job) -> str:
    objective = "masked LM"
    if report["next_sentence"]:
        objective += " and next sentence"
    elif stage.next_sentence:
        objective += " alone (the model has no next-sentence head)"
    texts = f"{report['texts']:,} texts"
    if report["texts"] == stage.max_texts:
        texts = f"a cap of {report['texts']:,} of the {report['texts_available']:,} texts"
    if sources := " and ".join(source.title for source in job.context.sources.values()):
        texts += f" of {sources}"
    loss = report["held_out_loss"]
    sharing = " All seeds share this stage, so the SD leaves out its variance."
    return (
        f"{objective} for {count(stage.epochs, 'epoch')} on {texts}; held-out masked-LM loss "
        f"{loss['before']:.2f} before, {loss['after']:.2f} after."
        f"{sharing if len(job.plan.seeds) > 1 else ''}"
    )
