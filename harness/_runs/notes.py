"""What a reader must know about a cell. Each note stands alone, so a table lists it once."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .._contracts.injectors import MaskedLM
from .._contracts.tasks import Example, Shape
from .._data.load import Loaded
from .._leaderboard.board import WARNING
from .._training.schedule import Schedule
from .job import Job
from .store import Result

_FEW_MATCHED = 0.05


def data_notes(job: Job) -> Iterator[str]:
    protocol, train, scored = job.cell.protocol, job.train, job.scored
    task = protocol.task
    # The formulation follows the model, so one column can hold both.
    put = f" as {protocol.shape} for {job.cell.model.name}" if task.shape is Shape.CLOZE else ""
    source = "" if protocol.trained_on == protocol.name else f" of {train.title}"
    yield (
        f"{task.title}{put}: {'/'.join(task.metrics)} on {len(scored.items):,} {protocol.split} "
        f"examples, after the {'best' if job.selecting else 'last'} epoch. Trained on "
        f"{len(train.items):,}{source}: {describe_grid(protocol.grid)}."
    )
    if job.selecting:
        yield _describe_selection(job, job.selecting)
    if job.grouping:
        retriever, knowledge = job.grouping
        yield (
            f"Batches are not random: for every row, they group examples for which "
            f"{retriever.label} finds the same descriptions in {knowledge.title}."
        )
        yield from _caveats(knowledge)
    if job.overlap:
        yield WARNING + job.overlap
    yield from _caveats(train, *job.context.splits.values())
    yield from source_notes(job)


def source_notes(job: Job) -> Iterator[str]:
    """On the task, its scored examples and the knowledge, whatever was trained on."""
    task = job.cell.protocol.task
    if task.note:
        yield task.note
    yield from _caveats(job.scored, *job.context.sources.values())


def _caveats(*data: Loaded[Any]) -> Iterator[str]:
    return (WARNING + note for own in data for note in own.notes)


def _describe_selection(job: Job, selecting: Loaded[Example]) -> str:
    protocol = job.cell.protocol
    what = "epoch and the settings were" if len(protocol.grid) > 1 else "epoch was"
    chosen = f"{protocol.task.title}: the {what} chosen on"
    if protocol.select == protocol.split:
        return f"{WARNING}{chosen} the scored examples, so every score is optimistic."
    where = "held out from training" if protocol.select == "holdout" else "of the dev split"
    return f"{chosen} {count(len(selecting.items), 'example')} {where}."


def method_notes(job: Job, results: Sequence[Result]) -> Iterator[str]:
    title = job.cell.protocol.task.title
    if job.leak:
        yield WARNING + job.leak
    if job.cell.method.control:
        yield _describe_control(job)
    if len(job.cell.protocol.grid) > 1 and results:
        yield f"for {title}, chose {describe_point(job.schedule)}."
    yield from cap_notes(job)
    for extra in job.auxiliary:
        yield f"for {title}, also trained on {len(extra.items):,} examples of {extra.title}."
        yield from _caveats(extra)
    for result in results[:1]:
        if job.cell.method.retrieving:
            train, scored = result.matched["train"], result.matched["scored"]
            mark = WARNING if min(train, scored) < _FEW_MATCHED else ""
            yield (
                f"{mark}{train:.1%} of the training and {scored:.1%} of the scored examples of "
                f"{title} retrieved something."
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


def _describe_control(job: Job) -> str:
    if job.cell.method.control == "empty":
        return "a control, with the same parameters and steps, and nothing retrieved."
    parts = ["as many descriptions, drawn at random"] if job.cell.method.retriever else []
    parts += ["the words of each text of its corpus shuffled"] if job.pretraining else []
    return f"a control, with {' and '.join(parts)}."


def describe_training(jobs: Sequence[Job]) -> str:
    """The tasks that share it, and its point if there is a grid."""
    tasks = " and ".join(dict.fromkeys(job.cell.protocol.task.title for job in jobs))
    searched = len(jobs[0].cell.protocol.grid) > 1
    return f"{tasks}, {describe_point(jobs[0].schedule)}" if searched else tasks


def describe_grid(grid: Sequence[Schedule]) -> str:
    epochs, length = count(grid[0].epochs, "epoch"), grid[0].max_length
    return f"{epochs}, {describe_point(*grid)}, at most {length} tokens"


def describe_point(*points: Schedule) -> str:
    rates = dict.fromkeys(f"{point.learning_rate:g}" for point in points)
    sizes = dict.fromkeys(str(point.batch_size) for point in points)
    return f"learning rate {' or '.join(rates)}, batch {' or '.join(sizes)}"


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
    sharing = " All seeds share this stage, so the SD and the test leave out its variance."
    return (
        f"{objective} for {count(stage.epochs, 'epoch')} on {texts}; held-out masked-LM loss "
        f"{loss['before']:.2f} before, {loss['after']:.2f} after."
        f"{sharing if len(job.plan.seeds) > 1 else ''}"
    )
