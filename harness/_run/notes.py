"""The notes on a cell that are known before training. A table lists equal ones once."""

from collections.abc import Iterator
from functools import partial

from .._contracts.errors import Caveat
from .._contracts.knowledge import Triple
from .._contracts.results import count
from .._contracts.stages import Edit, MaskedLM, ModelStage, Pretraining
from .._contracts.tasks import WITH_CANDIDATES, Example, Shape
from .._data.load import Loaded, split_notes
from .._data.own.naming import GENERATED
from .._plan.leaks import REPEATS
from .._plan.request import Tuned
from .._plan.run import Run
from .._plan.wording import describe_grid, describe_rates, describe_unreachable
from .._plugins.options import spell
from .._results.result import Note, StageDescription

_OPEN_BOOK = 0.05
"""A source with a smaller share of the gold facts has them by coincidence."""


def data_notes(run: Run) -> Iterator[Note]:
    """On the task, its data and how it was trained, which holds for every row."""
    cell, task = run.cell, run.cell.task
    # The formulation follows the model, so one column can hold both.
    posed = f" as {cell.shape} for {run.cell.model.name}" if task.shape is Shape.CLOZE else ""
    source = "" if cell.trained_on == cell.task_name else f" of {run.train.title}"
    trained = "Each fold trained on about" if run.fold else "Trained on"
    scored = " and ".join(run.fold.splits) if run.fold else cell.split
    training = (
        f"after the {'best' if run.validation else 'last'} epoch. "
        f"{trained} {len(run.train.items):,}{source}: {describe_grid(cell.usual_grid)}"
    )
    if run.plan.request.tuning:
        training += ", unless tuning chose otherwise"
    if not run.schedule.epochs:
        shots = f"{run.plan.request.shots}-shot" if run.solved else "zero-shot"
        training = f"{shots}, with at most {run.schedule.max_length} tokens"
    if cell.fine_tunes or not cell.usual_grid[0].epochs:
        yield (
            f"{task.title}{posed}: {'/'.join(task.metrics)} on {len(run.scored.items):,} "
            f"{scored} examples, {training}."
        )
    if run.fold:
        yield (
            f"The scores on {task.title} are means over {run.fold.count} folds. They "
            "are not dev scores, and cannot be compared with published ones."
        )
    if cell.decoder:
        yield from _describe_prompts(run)
    if not run.schedule.epochs and not cell.predicts_words:
        yield Caveat(
            f"{run.cell.model.name} answers {task.title} with a new head, which --epochs 0 leaves "
            "random. Train for an epoch or more.",
            "untrained",
        )
    if run.validation:
        yield _describe_selection(run, run.validation)
    if (tuning := run.plan.request.tuning) and not tuning.is_trial:
        part = "training examples" if tuning.held_out[cell.task_name] == "train" else "questions"
        yield (
            f"{task.title}: each row was tuned with up to {count(tuning.budget, 'trial')} of one "
            f"seed, on held-out {part} that are not scored."
        )
    if run.grouping:
        retriever, knowledge = run.grouping
        yield (
            f"Batches are not random: for every row, they group examples for which "
            f"{retriever.label} finds the same descriptions in {knowledge.title}."
        )
        yield from knowledge.caveats
    if run.shuffle:
        yield (
            f"{task.title} has its right answers in one place too often, so a decoder gets the "
            "candidates in a shuffled order."
        )
    for split in (run.train, *run.auxiliary):
        if repeats := split.dropped.get(REPEATS):
            yield (
                f"{split.title}: training leaves out {count(repeats, 'row')} for repeating a "
                f"scored or validation example of {task.title}."
            )
    for split in (run.train, *run.context.splits.values()):
        yield from split.caveats
    yield from split_notes(task, run.scored)
    yield from source_notes(run)


def prompt_templates(run: Run) -> list[list[str]]:
    """Each prompt that the scored examples are given in: its context, and any continuation."""
    from .._model.prompting import default_prompt

    task = run.cell.task
    usual = partial(default_prompt, generates=task.shape is Shape.GENERATION)
    prompts = dict.fromkeys(task.prompt or usual(e) for e in run.scored.items)
    has_candidates = task.shape in WITH_CANDIDATES
    return [[p.context, p.continuation] if has_candidates else [p.context] for p in prompts]


def _describe_prompts(run: Run) -> Iterator[str]:
    title, decoding = run.cell.task.title, run.cell.decoding
    for context, *continuation in prompt_templates(run):
        if continuation:
            yield f"{title}: a decoder scores {continuation[0]!r} after the prompt {context!r}."
        elif decoding:
            yield f"{title}: a decoder answers after the prompt {context!r}."
        else:
            yield f"{title}: a decoder's head reads the last token of the prompt {context!r}."
    if run.chat:
        yield f"Prompts are in the chat template of {run.cell.model.name}."
    if run.solved:
        shots = count(run.plan.request.shots, "solved example")
        yield f"{title}: each prompt begins with {shots}, drawn for it from {run.solved.title}."
    if decoding:
        stops = " or ".join(map(repr, decoding.stop))
        also = "" if run.cell.shape is Shape.GENERATION else "also, without the candidates, "
        yield (
            f"{title}: answers are {also}generated greedily, for at most {decoding.max_tokens} "
            f"tokens{stops and f' and up to the first {stops}'}."
        )


def source_notes(run: Run) -> Iterator[Note]:
    """On the task, its scored examples and the knowledge, whatever was trained on."""
    task = run.cell.task
    if task.note:
        yield task.note
    yield from task.caveats
    yield from run.scored.caveats
    for name, source in run.context.sources.items():
        yield from source.caveats
        # A generated source has the scored facts by design, as the task's own note says.
        share = None if name.startswith(GENERATED) else run.facts_in_source.get(name)
        # Passages that hold the answers are the point of a task of questions on documents.
        if share is not None and task.shape is not Shape.GENERATION:
            holds = f"{source.title} holds {share:.0%} of the facts written for the scored examples"
            if share < _OPEN_BOOK:
                yield f"{task.title}: {holds}, so recall can be no higher."
            else:
                yield Caveat(
                    f"{task.title} is open-book here: {holds}. That is far easier than searching "
                    "a general corpus, or answering with no facts.",
                    "open-book",
                )


def _describe_selection(run: Run, validation: Loaded[Example]) -> Note:
    cell = run.cell
    what = "epoch and the settings were" if len(cell.usual_grid) > 1 else "epoch was"
    chosen = f"{cell.task.title}: the {what} chosen on"
    if cell.select == cell.split:
        return Caveat(f"{chosen} the scored examples, so every score is optimistic.", "selection")
    where = "held out from training" if cell.select == "holdout" else "of the dev split"
    return f"{chosen} {count(len(validation.items), 'validation example')} {where}."


def method_notes(run: Run) -> Iterator[Note]:
    """On this row alone. The table puts the row's name before each."""
    title = run.cell.task.title
    if run.texts_left_out and run.cell.shape is Shape.GENERATION:
        quoting = count(run.texts_left_out, "text")
        yield f"its stages leave out the scored questions of {title} that are quoted in {quoting}."
    elif run.texts_left_out:
        yield (
            f"its stages leave out {count(run.texts_left_out, 'text')} for repeating a scored or "
            f"validation passage of {title}."
        )
    yield from run.context.caveats
    if run.cell.method.control:
        yield _describe_control(run)
    injector = run.cell.method.injector
    if injector.plugin.adaptation:
        yield f"our adaptation of the method: {injector.plugin.adaptation}"
    if not run.cell.fine_tunes and run.cell.usual_grid[0].epochs:
        yield f"it is not fine-tuned on {title}, whereas the baseline is."
    if run.cell.method.replaces_baseline:
        yield "it is the baseline, in place of full fine-tuning."
    if run.held_as not in ("fp32", run.model.saved_as):
        kind = "4 bits (NF4)" if run.held_as == "4bit" else run.held_as
        yield f"its frozen weights are rounded to {kind}."
    yield from _describe_tuning(run)
    if run.cell.has_own_rate and not run.plan.request.tuning:
        own, usual = run.cell.grid, run.cell.usual_grid
        yield (
            f"for {title}, a learning rate of its own: {describe_rates(own)}, where the usual "
            f"one is {describe_rates(usual)}."
        )
    for member in run.cell.method.members:
        defaults = run.cell.task_options.get(member.name, ())
        if names := [name for name in defaults if name in member.options]:
            options = ", ".join(f"{name}={spell(member.options[name])}" for name in names)
            yield f"its defaults suit {title} and its knowledge, and this row has {options}."
    for stage in (s for s in run.stages if isinstance(s, MaskedLM) and s.until and s.max_texts):
        if (total := len(set(stage.texts))) > (stage.max_texts or 0):
            yield Caveat(
                f"its stage stopped at its cap of {stage.max_texts:,} of the {total:,} texts, so "
                "it has never seen the others. Set max_texts=none to train on all.",
                "stage-cap",
            )
    teaches_facts = run.context.reads_generated and not run.cell.on_documents
    on_whole_texts = any(isinstance(stage, MaskedLM) and not stage.spans for stage in run.stages)
    if run.cell.method.control == "random" and on_whole_texts and teaches_facts:
        yield Caveat(
            "shuffling a sentence's words leaves its subject and object together, so this control "
            "can still learn the facts. With loss_on=object, it cannot.",
            "weak-control",
        )
    if (general := run.general).texts:
        yield f"its forgetting is measured on {len(general.texts)} texts of {general.title}."
    elif general.why_none:
        yield Caveat(f"its forgetting is not measured: {general.why_none}.", "forgetting")
    yield from cap_notes(run)
    for extra in run.auxiliary:
        yield f"for {title}, also trained on {len(extra.items):,} examples of {extra.title}."
        yield from extra.caveats


def tuned_rows(run: Run) -> list[Tuned]:
    """What `--tune` chose for the row's injector, or for each of the two that it combines."""
    cell, tuning = run.cell, run.plan.request.tuning
    rows = tuning.rows_of(cell.model.name, cell.task_name) if tuning else {}
    return [rows[member.label] for member in cell.method.members if member.label in rows]


def _describe_tuning(run: Run) -> Iterator[str]:
    for row in (row for row in tuned_rows(run) if row.scores):
        chosen = ", ".join(f"{name}={spell(value)}" for name, value in row.options.items())
        yield (
            f"for {run.cell.task.title}, tuning chose {chosen or 'the defaults'}, from "
            f"{count(len(row.scores), 'trial')} that took {row.seconds:,.0f} s in all."
        )


def cap_notes(run: Run) -> Iterator[str]:
    if (injector := run.cell.method.retrieving) and run.knowledge:
        each = "candidate, with a query of its own," if run.cell.method.per_candidate else "example"
        length = injector.description_length
        cap = f", each cut to at most {length} tokens" if length else ""
        yield (
            f"at most {injector.max_knowledge} descriptions per {each} from "
            f"{run.knowledge.title}{cap}."
        )
        if retriever := run.cell.method.retriever:
            yield from describe_unreachable(retriever, run.knowledge)


def _has_objects(stage: ModelStage) -> bool:
    if isinstance(stage, Edit):
        return any(isinstance(entry, Triple) for entry in stage.knowledge)
    return isinstance(stage, MaskedLM) and bool(stage.spans)


def _describe_control(run: Run) -> Note:
    if run.cell.method.control == "gold":
        return Caveat(
            "an upper bound and not a method, so it is not ranked. Each example is given its own "
            "gold facts in place of retrieval.",
            "upper-bound",
        )
    if run.cell.method.control == "noisy":
        return "a control, which is given each example's gold facts among random descriptions."
    if run.cell.method.control == "repeat":
        return "a control, which repeats the passages for as many tokens as the written texts have."
    if run.cell.method.control == "empty":
        return "a control, with the same parameters and steps, and nothing retrieved."
    parts = ["as many descriptions, drawn at random"] if run.cell.method.retriever else []
    if any(map(_has_objects, run.stages)):
        parts.append("the objects of its facts shuffled")
    elif run.stages:
        parts.append("the words of each text of its corpus shuffled")
    if any(isinstance(stage, Pretraining) for stage in run.stages):
        parts.append("its stage's labels, second texts and descriptions shuffled")
    return f"a control, with {' and '.join(parts)}."


def describe_stage(run: Run, place: int) -> StageDescription:
    if isinstance(stage := run.stages[place], Edit):
        return StageDescription(title=stage.title)
    kind = "causal" if run.cell.decoder else "masked"
    title, loss = f"{kind} LM", f"{kind}-LM loss"
    if isinstance(stage, Pretraining):
        title, loss = stage.title, "loss"
    elif stage.spans:
        title += " with the loss on each fact's object"
    uses = [f"replay in {stage.replay:.0%} of its draws"] if stage.replay else []
    uses += [f"a KL term of weight {stage.kl:g}"] if stage.kl else []
    general = run.stage_general[place].title
    is_augmented = stage.augmentation and run.cell.method.control != "repeat"
    return StageDescription(
        title=title,
        augmentation=stage.augmentation.title if stage.augmentation and is_augmented else "",
        against_forgetting=f"{' and '.join(uses)}, on {general}" if uses else "",
        loss=f"{'held-out' if stage.hold_out else 'training'} {loss}",
        epochs=stage.epochs,
        max_texts=stage.max_texts,
        next_sentence=isinstance(stage, MaskedLM) and stage.next_sentence,
        sources=" and ".join(source.title for source in run.context.sources.values()),
    )
