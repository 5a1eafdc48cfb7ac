"""Makes a planned cell's runs: loads its model and data, and asks its injector for stages."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from .._contracts.errors import HarnessError, MissingInputError
from .._contracts.hashing import digest
from .._contracts.injectors import Injector
from .._contracts.knowledge import Entry, Retriever
from .._contracts.models import Model
from .._contracts.results import WITH_GOLD_FACTS
from .._contracts.stages import (
    Auxiliary,
    Edit,
    MaskedLM,
    ModelStage,
    Pretraining,
    Stage,
    trains_encoder,
)
from .._contracts.tasks import ANSWERED_IN_WORDS, Example, Shape, unlabelled
from .._data.load import Loaded, check_examples
from .._data.splits import Fold, check_validation
from .._model.files import ModelFiles
from .._plugins.combination import has_stages, wraps
from .._plugins.options import Configured
from .._plugins.registry import Catalog, Registry
from .context import RunContext
from .general_text import for_stage, general_text
from .held_out import FoldInputs
from .inputs import Inputs, sample
from .leaks import unscored, without_passages, without_questions, without_repeats
from .letters import even_shuffle, must_shuffle
from .plan import Plan, PlannedCell
from .run import Run
from .weights import held_as, why_not_in_4_bits


def load_runs(plan: Plan, cell: PlannedCell) -> list[Run]:
    """A run for each fold, for each point of the cell's grid, and for each seed."""
    count = plan.request.folds
    folds = plan.inputs.folds(cell.task_name, count) if count else [None]
    return [
        replace(first, schedule=schedule, repeat=seed)
        for first in (_first_run(plan, cell, fold) for fold in folds)
        for schedule in cell.grid
        for seed in plan.seeds
    ]


def missing_inputs(plan: Plan) -> list[str]:
    """Every input that is not on this machine, whereas `load_runs` stops at the first."""
    inputs, missing = plan.inputs, list[str]()
    for cell in plan.cells:
        steps: list[Callable[[], object]] = [
            *([partial(inputs.split, cell.trained_on, "train")] if cell.fine_tunes else []),
            partial(inputs.split, cell.task_name, cell.split),
            partial(_ask_injector, plan, cell, inputs, cell.unsupported, missing),
            partial(inputs.model_files, cell.model),
            *(partial(inputs.fetch, model) for part in cell.method.parts for model in part.models),
            partial(_grouping, cell, inputs),
        ]
        for step in steps:
            try:
                step()
            except MissingInputError as error:
                missing.append(str(error))
    return list(dict.fromkeys(missing))


def _first_run(plan: Plan, cell: PlannedCell, fold: Fold | None) -> Run:
    """The cell's other runs in this fold share all its data."""
    inputs = FoldInputs(plan.inputs, cell.task_name, fold) if fold else plan.inputs
    method, limit = cell.method, plan.request.limit
    train, validation = Loaded[Example]("no training set", [], {}, 0, None), None
    if cell.fine_tunes:
        train, validation = inputs.training(
            cell.trained_on, cell.task_name, cell.split, limit, cell.select
        )
    solved = None
    if plan.request.shots:
        solved = inputs.training(cell.trained_on, cell.task_name, cell.split, limit, cell.select)[0]
        if len(solved.items) < plan.request.shots + cell.fine_tunes:
            raise HarnessError(
                f"{solved.title} has only {len(solved.items)} examples. Lower --shots."
            )
    if validation:
        check_validation(validation)
    scored, model = inputs.split(cell.task_name, cell.split), inputs.model_files(cell.model)
    chat = model.chat_template if cell.decoder and plan.request.chat != "off" else None
    if plan.request.chat == "on" and not chat:
        raise HarnessError(f"{cell.model} has no chat template. Leave out --chat on.")
    if model.info.decoder != cell.decoder:
        raise HarnessError(
            f"The Hub did not give the config of {cell.model} when the plan was made. The model is "
            "here now, so run the command again."
        )
    splits = [split for split in (train, scored) if split.items]
    unsupported = cell.unsupported or _why_not_this_model(cell, model)
    if (weights := held_as(plan, cell, model.saved_as)) == "4bit":
        unsupported = unsupported or why_not_in_4_bits(cell)
    if method.control in WITH_GOLD_FACTS and not unsupported:
        bare = (split for split in splits if not any(example.facts for example in split.items))
        unsupported = next((f"{split.title} has no gold facts." for split in bare), None)

    context, owned = _ask_injector(plan, cell, inputs, unsupported)
    asked = [stage for _, stage in owned]
    unseen = [*scored.items, *(validation.items if validation else ())]
    stages, left_out = _model_stages(asked, cell, context, unseen)
    auxiliary = []
    for stage in asked:
        if isinstance(stage, Auxiliary) and cell.fine_tunes:
            check_examples(stage.title, stage.examples, cell.shape, len(cell.task.labels))
            examples = Loaded(stage.title, stage.examples, {}, len(stage.examples), None)
            auxiliary.append(sample(without_repeats(examples, unseen, same_task=False), limit))
    # Tried now, so that descriptions which do not fit the task are refused before training.
    for split in () if unsupported else splits:
        method.injector.plugin.describe(unlabelled(split.items[0]))
    for part in method.parts:
        for option in part.models:
            inputs.fetch(option)
    for stage in stages:
        if not isinstance(stage, Edit) and stage.augmentation and stage.augmentation.writer:
            _check_writer(stage.augmentation.writer, inputs.model_files(stage.augmentation.writer))

    is_uneven = cell.decoder and (
        must_shuffle(cell.task.prompt, scored.items)
        or (cell.fine_tunes and must_shuffle(cell.training_prompt, train.items))
    )
    forgetting = plan.request.forgetting
    return Run(
        plan=plan,
        cell=cell,
        schedule=cell.grid[0],
        repeat=0,
        fold=fold,
        model=model,
        held_as=weights,
        train=train,
        validation=validation,
        scored=scored,
        auxiliary=auxiliary,
        knowledge=context.sources.get(cell.knowledge) if method.retriever else None,
        context=context,
        stages=stages,
        stage_owners=[owner for owner, stage in owned if isinstance(stage, ModelStage)],
        grouping=_grouping(cell, inputs),
        unsupported=unsupported or _why_stages_fall_short(cell, model, asked),
        chat=chat,
        solved=solved,
        general=general_text(plan.inputs, forgetting, stages),
        stage_general=[
            for_stage(plan.inputs, stage, forgetting, unseen, decoder=cell.decoder)
            for stage in stages
        ],
        texts_left_out=left_out,
        shuffle=even_shuffle(scored.items) if is_uneven else 0,
        facts_in_source={
            name: share
            for name, source in context.sources.items()
            if (share := inputs.share_in_source(scored, source)) is not None
        },
    )


def _check_writer(writer: Model, files: ModelFiles) -> None:
    if not (files.info.decoder and "vocabulary" in files.heads):
        raise HarnessError(
            f"{writer.name} cannot write, since it is no decoder with a language-model head. Name "
            "a chat model as the writer, such as HuggingFaceTB/SmolLM2-360M-Instruct."
        )


def _grouping(
    cell: PlannedCell, inputs: Inputs
) -> tuple[Configured[Retriever], Loaded[Entry]] | None:
    if cell.grouped_by is None or not cell.fine_tunes:
        return None
    for model in cell.grouped_by.models:
        inputs.fetch(model)
    return cell.grouped_by, inputs.knowledge(cell.knowledge)


def _ask_injector(
    plan: Plan,
    cell: PlannedCell,
    inputs: Inputs,
    unsupported: str | None,
    missing: list[str] | None = None,
) -> tuple[RunContext, list[tuple[Configured[Injector], Stage]]]:
    """Each stage comes with the injector that asked for it, since a row may combine two."""
    injector = cell.method.injector
    context = RunContext(
        inputs,
        shape=cell.shape,
        task=cell.task_name,
        trained_on=cell.trained_on,
        knowledge=cell.knowledge,
        limit=plan.request.limit,
        select=cell.select,
        split=cell.split,
        missing=missing,
    )
    owned: list[tuple[Configured[Injector], Stage]] = []
    if not unsupported:
        if cell.method.retriever:
            context.knowledge()
        owned = [(m, stage) for m in cell.method.members for stage in m.plugin.stages(context)]
    for stage in (stages := [stage for _, stage in owned]):
        if not isinstance(stage, Stage):
            raise HarnessError(
                f"The injector {injector.name} gave a stage of the type {type(stage).__name__}. "
                "stages() must return a list of harness.MaskedLM, harness.Pretraining, "
                "harness.Edit and harness.Auxiliary objects."
            )
    order = [trains_encoder(stage) for stage in stages if isinstance(stage, ModelStage)]
    if order != sorted(order):
        raise HarnessError(
            f"The injector {injector.name} has a stage on the bare model after one on its own "
            "encoder. Put it first, or give it wrapped=True."
        )
    _name_outside_plugins(cell, context, inputs.registry)
    context.seal(allows_names=injector.plugin.reads_task_name)
    return context, owned


def _name_outside_plugins(cell: PlannedCell, context: RunContext, registry: Registry) -> None:
    """One that has taken a built-in's name must not pass for the built-in."""
    used: list[tuple[Catalog[Any], str]] = [
        (registry.injectors if isinstance(m.plugin, Injector) else registry.retrievers, m.name)
        for part in cell.method.parts
        for m in part.family
    ]
    used += [(registry.tasks, n.partition(":")[0]) for n in (cell.task_name, cell.trained_on)]
    used += [(registry.knowledge, name) for name in context.sources]
    for catalog, name in used:
        if name in catalog.replaced:
            origin = Path(catalog.origins[name]).name
            context.warn(
                f"the {catalog.kind} {name} is from {origin}, and is not the built-in one."
            )


def _model_stages(
    asked: Sequence[Stage], cell: PlannedCell, context: RunContext, unseen: Sequence[Example]
) -> tuple[list[ModelStage], int]:
    """The stages without any text that repeats an unseen passage, and how many texts did."""
    stages = [stage for stage in asked if isinstance(stage, ModelStage)]
    if context.reads_generated or cell.on_documents:  # The task may ask about any of the texts.
        stages = [s if isinstance(s, Edit) else replace(s, hold_out=False) for s in stages]
    stages = [_for_writer(s, unseen, passages=not context.reads_generated) for s in stages]
    if context.reads_generated:
        return stages, 0
    unasked = [without_questions(stage, unseen) for stage in stages]
    cleaned = [without_passages(stage, unseen) for stage, _ in unasked]
    return [stage for stage, _ in cleaned], sum(count for _, count in (*unasked, *cleaned))


def _for_writer(stage: ModelStage, unseen: Sequence[Example], *, passages: bool) -> ModelStage:
    if isinstance(stage, Edit) or not stage.augmentation:
        return stage
    cleaned = unscored(stage.augmentation.passages, unseen, passages=passages)
    chosen = {*sorted((entry.text for entry in cleaned), key=digest)[: stage.max_texts]}
    given = replace(stage.augmentation, passages=[e for e in cleaned if e.text in chosen])
    # A text cannot be held out from its own rewrites.
    return replace(stage, augmentation=given, hold_out=False)


def _why_not_this_model(cell: PlannedCell, model: ModelFiles) -> str | None:
    injector = cell.method.injector
    if reason := injector.plugin.why_unsupported(model.info, cell.shape):
        return reason
    if (
        cell.decoder
        and cell.shape in ANSWERED_IN_WORDS
        and Shape.CLOZE not in injector.plugin.shapes
    ):
        return (
            f"A decoder answers token by token, as cloze does, and {injector.name} "
            "does not support that."
        )
    return None


def _why_stages_fall_short(
    cell: PlannedCell, model: ModelFiles, stages: Sequence[Stage]
) -> str | None:
    method = cell.method
    trainings = [stage for stage in stages if isinstance(stage, MaskedLM | Pretraining)]
    pretrains = any(isinstance(s, MaskedLM) or s.replay or s.kl for s in trainings)
    if (pretrains or cell.predicts_words) and "vocabulary" not in model.heads:
        head = "language-model" if cell.decoder else "masked-LM"
        return f"The model was saved without its {head} head, which this needs."
    has_corpus = any(isinstance(stage, ModelStage) for stage in stages)
    if method.control == "random" and not (method.retriever or has_corpus):
        return "It has no corpus to shuffle for this task."
    first = method.members[0].plugin
    if has_stages(first) and not (wraps(first) or stages):
        alone = "the baseline" if first is method.injector.plugin else "its other part"
        return f"It has no stage for this task, so it would only repeat {alone}."
    return None
