"""Describes a run for the store: its row, its settings, its task's column and its recall."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import fmean
from weakref import WeakKeyDictionary

from .._contracts.answers import ANSWER_METRICS, normalise
from .._contracts.errors import Caveat
from .._contracts.hashing import digest
from .._contracts.knowledge import Passage
from .._contracts.results import Cell, TaskColumn
from .._contracts.tasks import Example, Shape, Task
from .._data.facts import answer_ranks, gold_ranks, recall, recalls_answers
from .._data.load import Loaded
from .._data.own.naming import GENERATED, short_name
from .._data.splits import Fold, cluster_members
from .._plan.inputs import Inputs
from .._plan.leaks import REPEATS, quotes
from .._plan.letters import best_constant
from .._plan.loading import load_runs
from .._plan.plan import PlannedCell
from .._plan.run import Run
from .._results.resampled import with_chance
from .._results.result import NO_RESULTS, Description, Result
from .._results.scores import group_members
from .notes import data_notes, describe_stage, method_notes, prompt_templates, tuned_rows

_OF_FOLDS = WeakKeyDictionary[Inputs, list[tuple[PlannedCell, Description]]]()


def describe(run: Run) -> Description:
    """The experiment that the run belongs to."""
    if run.fold is None:
        return describe_runs([run])
    # A fold's description needs the other folds' data, which is too slow to plan for every run.
    known = _OF_FOLDS.setdefault(run.plan.inputs, [])
    if not any(cell is run.cell for cell, _ in known):
        known.append((run.cell, describe_runs(load_runs(run.plan, run.cell))))
    return next(description for cell, description in known if cell is run.cell)


def describe_runs(runs: Sequence[Run]) -> Description:
    """The experiment of a cell's runs, of which it needs one from each fold."""
    planned, plan = runs[0].cell, runs[0].plan
    by_fold = {run.fold and run.fold.number: run for run in runs}.values()
    folds = [replace(run, schedule=planned.grid[0]) for run in by_fold]
    run, identities = _as_one(folds), [[fold.identity, fold.scored.digest] for fold in folds]
    grids = [list(map(asdict, grid)) for grid in (planned.grid, planned.usual_grid)]
    # A row that reads no training split is still part of a trial if its baseline is.
    is_beside_trial = plan.request.limit and planned.usual_grid[0].epochs and not planned.fine_tunes
    is_sample = any(": --limit kept " in caveat.text for caveat in run.train.caveats)
    return Description(
        experiment=digest([planned.row, planned.task_key, identities, grids]),
        cell=_cell(run, digest([f.identity for f in folds] if run.fold else run.identity)),
        column=make_column(planned.task, planned.split, run.scored, run.fold),
        preset=plan.preset,
        device=plan.device.kind,
        precision=plan.device.precision,
        grid=[(point.learning_rate, point.batch_size) for point in planned.grid],
        sample=len(run.train.items) if is_sample or is_beside_trial else None,
        stages=[describe_stage(run, place) for place in range(len(run.stages))],
        scored_title=run.scored.title,
        validation_title=run.validation.title if run.validation else "",
        gold_facts=digest([example.facts for example in run.scored.items]),
    )


def _as_one(folds: Sequence[Run]) -> Run:
    """A run that stands for all the folds in the notes."""
    first = folds[0]
    if first.fold is None:
        return first
    return replace(
        first,
        scored=first.fold.pool,
        facts_in_source={
            name: fmean(run.facts_in_source[name] for run in folds)
            for name in first.facts_in_source
        },
        unsupported=next(filter(None, (run.unsupported for run in folds)), None),
        train=max((run.train for run in folds), key=lambda split: split.dropped.get(REPEATS, 0)),
        texts_left_out=max(run.texts_left_out for run in folds),
        shuffle=max(run.shuffle for run in folds),
    )


def _cell(run: Run, training: str) -> Cell:
    planned, method = run.cell, run.cell.method
    on_data = [] if run.unsupported else list(dict.fromkeys(data_notes(run)))
    on_method = [] if run.unsupported else list(method_notes(run))
    selection = run.validation and {
        "on": planned.select,
        "examples": len(run.validation.items),
        "optimistic": planned.select == planned.split,
    }
    cell = Cell(
        row=planned.row,
        method=method.label,
        model=planned.model.name,
        injector=method.injector.name,
        options=method.injector.options,
        retriever=method.retriever.name if method.retriever else None,
        retriever_options=method.retriever.options if method.retriever else {},
        knowledge="+".join(map(_source_name, run.context.sources)) or None,
        control=method.control,
        task=planned.task_key,
        shape=planned.shape,
        trained_on=short_name(planned.trained_on),
        training=training,
        settings=_settings(run),
        selection=selection or {},
        examples=len(run.scored.items),
        notes=list(map(str, on_data)),
        method_notes=list(map(str, on_method)),
        caveats=[note for note in (*on_data, *on_method) if isinstance(note, Caveat)],
        digests={planned.model.name: planned.model.digest}
        | {loaded.title: loaded.digest for loaded in run.datasets},
        model_commit=planned.model.commit,
        facts_in_source=_facts_in_source(run),
        side_metrics=[
            n for n in ANSWER_METRICS if planned.decoding and n not in planned.task.metrics
        ],
        **NO_RESULTS,
    )
    return replace(cell, status="unsupported", reason=run.unsupported) if run.unsupported else cell


def _facts_in_source(run: Run) -> float | None:
    """None also where recall is that of the answers."""
    share = run.facts_in_source.get(run.cell.knowledge) if run.cell.method.retriever else None
    return None if recalls_answers(run.scored.items, share) else share


def _settings(run: Run) -> dict[str, object]:
    planned = run.cell
    settings: dict[str, object] = asdict(run.schedule) | {
        "train_examples": len(run.train.items),
        "auxiliary_examples": sum(len(extra.items) for extra in run.auxiliary),
        "batches": run.plan.request.batches,
    }
    if planned.method.replaces_baseline:
        settings["baseline"] = True
    if run.plan.request.weights in ("bf16", "4bit"):
        settings["weights"] = run.plan.request.weights
    if planned.method.per_candidate:
        settings["query"] = "candidate"
    if planned.has_own_rate:
        settings["usual_rates"] = sorted({point.learning_rate for point in planned.usual_grid})
    if not planned.fine_tunes and planned.usual_grid[0].epochs:
        settings["baseline_epochs"] = planned.usual_grid[0].epochs
    if tuning := run.plan.request.tuning:
        settings["tuning"] = {
            "budget": tuning.budget,
            "rows": [row.model_dump() for row in tuned_rows(run)],
        }
    if run.fold:
        settings["folds"] = run.fold.count
    if planned.decoder:
        settings["prompt"] = prompt_templates(run)
        settings |= {"chat": digest(run.chat)[:12]} if run.chat else {}
        settings |= {"shots": run.plan.request.shots} if run.solved else {}
    if decoding := planned.decoding:
        settings["decoding"] = asdict(decoding) | {"stop": list(decoding.stop)}
    return settings


def _source_name(name: str) -> str:
    return short_name(name) if name.startswith(GENERATED) else Path(name).name


def make_column(
    task: Task, split: str, scored: Loaded[Example], fold: Fold | None = None
) -> TaskColumn:
    """Under cross-validation, `scored` has the examples of all the folds."""
    examples = scored.items
    groups = [example.group for example in examples]
    # Numbered, since a cluster's name may be text from the data.
    members = cluster_members(examples, by_first_text=False)
    numbers = {index: number for number, own in enumerate(members) for index in own}
    clusters = [numbers[index] for index in range(len(examples))]
    column = TaskColumn(
        title=task.title,
        shape=task.shape,
        metrics=task.metrics,
        labels=task.labels,
        split="+".join(fold.splits) if fold else split,
        digest=digest([scored.digest, fold.assignment]) if fold else scored.digest,
        gold=[1 if example.label is None else example.label for example in examples],
        groups=groups if any(groups) else None,
        clusters=clusters if len(members) < len(examples) else None,
        folds=fold.assignment if fold else None,
        by_fold=fold is not None,
    )
    if task.shape is Shape.GENERATION:
        return replace(column, chance=_commonest_answer(examples))
    column = with_chance(column, [len(example.choices) for example in examples])
    if (constant := best_constant(task.prompt, examples)) is None:
        return column
    by_group = {
        group: best_constant(task.prompt, [examples[index] for index in own]) or 0
        for group, own in group_members(column).items()
    }
    return replace(column, chance=constant, group_chance=by_group)


def _commonest_answer(examples: Sequence[Example]) -> float | None:
    """What always giving it would score, if that is enough to matter, as with yes and no."""
    counts = Counter(gold for e in examples for gold in set(map(normalise, e.answers)))
    most = max(counts.values())
    return most / len(examples) if most > max(1, 0.1 * len(examples)) else None


def described(result: Result, run: Run, description: Description) -> Result:
    """The result with that description alone, and with what follows from the texts it was given."""
    examples, method = run.scored.items, run.cell.method
    if method.retrieving and method.retriever:
        given = [retrieved_texts(run, result, index) for index in range(len(examples))]
        by_answer = recalls_answers(examples, description.cell.facts_in_source)
        if by_answer or any(e.facts for e in (run.fold.pool if run.fold else run.scored).items):
            # A fact that was cut short is not recalled.
            ranks = map(answer_ranks if by_answer else gold_ranks, examples, given)
            cap = method.retrieving.max_knowledge
            shares = [recall([own], cap) if own else None for own in ranks]
            description = replace(description, recall=shares)
        if not run.context.reads_generated:
            description = replace(description, quoted=sum(map(quotes, given, examples)))
    return replace(result, descriptions=[description])


def retrieved_texts(run: Run, result: Result, index: int) -> list[str]:
    """As the model saw them. If each candidate retrieved its own, they are the right one's."""
    example, source = run.scored.items[index], run.knowledge
    if not result.retrieved:
        return []
    query = int(example.label or 0) if len(result.retrieved[index]) > 1 else 0
    entries = source.items if source else ()
    texts = [
        entries[entry].text if entry < len(entries) else example.facts[entry - len(entries)]
        for entry in result.retrieved[index][query]
    ]
    for which, place, characters in result.cut_entries[index] if result.cut_entries else ():
        if which == query:
            texts[place] = texts[place][:characters]
    return texts


def retrieved_sources(run: Run, result: Result) -> dict[str, str]:
    """By its text, where each retrieved passage is from."""
    numbers = {entry for example in result.retrieved for query in example for entry in query}
    source = run.knowledge.items if run.knowledge else ()
    entries = [source[number] for number in numbers if number < len(source)]
    return {entry.text: entry.source for entry in entries if isinstance(entry, Passage)}
