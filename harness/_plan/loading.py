"""Loads a planned cell's model and data, asks its injector for stages, and makes its runs."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from .._contracts.errors import HarnessError, MissingInputError
from .._contracts.knowledge import Entry, Retriever
from .._contracts.stages import Auxiliary, MaskedLM, Pretraining, Stage, trains_encoder
from .._data.folds import Fold
from .._data.holdout import check_validation
from .._data.load import Loaded, check_examples
from .._plugins.options import Configured
from .context import RunContext
from .data import RunData
from .fingerprint import run_identity, weight_fingerprints
from .folds import FoldInputs
from .inputs import Inputs, sample
from .leaks import without_passages, without_repeats
from .letters import even_shuffle, must_shuffle
from .plan import Plan, PlannedCell, TaskSetup
from .run import Run
from .support import why_no_gold_control, why_not_this_model, why_stages_fall_short


def load_runs(plan: Plan, cell: PlannedCell, inputs: Inputs) -> list[Run]:
    """A run for each fold, for each point of the cell's grid, and for each seed."""
    task, count = cell.setup.name, plan.request.folds
    if not count:
        return _runs(plan, cell, inputs, None)
    folds = inputs.folds(task, count)
    return [run for f in folds for run in _runs(plan, cell, FoldInputs(inputs, task, f), f)]


def _runs(plan: Plan, cell: PlannedCell, inputs: Inputs, fold: Fold | None) -> list[Run]:
    data = _load_data(plan, cell, inputs, fold)
    identities = [(point, run_identity(plan, cell, data, point)) for point in cell.grid]
    return [
        Run(plan=plan, cell=cell, data=data, schedule=schedule, repeat=seed, identity=identity)
        for schedule, identity in identities
        for seed in plan.seeds
    ]


def missing_inputs(plan: Plan, inputs: Inputs) -> list[str]:
    """Every input that is not on this machine, whereas `load_runs` stops at the first."""
    missing: list[str] = []
    for cell in plan.cells:
        setup = cell.setup
        steps: list[Callable[[], object]] = [
            partial(inputs.split, setup.trained_on, "train"),
            partial(inputs.split, setup.name, setup.split),
            partial(_ask_injector, plan, cell, inputs, cell.unsupported, missing),
            partial(inputs.model_files, cell.model),
            *(partial(inputs.fetch, model) for part in cell.method.parts for model in part.models),
            partial(_grouping, setup, inputs),
        ]
        for step in steps:
            try:
                step()
            except MissingInputError as error:
                missing.append(str(error))
    return list(dict.fromkeys(missing))


def _load_data(plan: Plan, cell: PlannedCell, inputs: Inputs, fold: Fold | None) -> RunData:
    setup, method, limit = cell.setup, cell.method, plan.request.limit
    injector = method.injector.plugin
    split = setup.split if setup.grid[0].epochs else None
    train, validation = inputs.training(setup.trained_on, setup.name, split, limit, setup.select)
    if validation:
        check_validation(validation)
    scored, model = inputs.split(setup.name, setup.split), inputs.model_files(cell.model)
    if model.info.decoder != setup.decoder:
        raise HarnessError(
            f"The Hub did not give the config of {cell.model} when the plan was made. The model is "
            "here now, so run the command again."
        )
    unsupported = cell.unsupported or why_not_this_model(cell, model.info)
    if method.control == "gold":
        unsupported = unsupported or why_no_gold_control(train, scored)

    context, asked = _ask_injector(plan, cell, inputs, unsupported)
    stages = [stage for stage in asked if not isinstance(stage, Auxiliary)]
    if (order := list(map(trains_encoder, stages))) != sorted(order):
        raise HarnessError(
            f"The injector {method.injector.name} has a stage on the bare model after one on its "
            "own encoder. Put it first, or give it wrapped=True."
        )
    unseen, left_out = [*scored.items, *(validation.items if validation else ())], 0
    for place, whole in enumerate(stages):
        if context.reads_generated:  # The task asks for these facts, so every one is taught.
            stages[place] = replace(whole, hold_out=False)
        else:
            stages[place], count = without_passages(whole, unseen)
            left_out += count
    auxiliary = []
    for stage in asked:
        if isinstance(stage, Auxiliary):
            check_examples(stage.title, stage.examples, setup.shape, len(setup.task.labels))
            examples = Loaded(stage.title, stage.examples, {}, len(stage.examples), None)
            auxiliary.append(sample(without_repeats(examples, unseen, same_task=False), limit))
    if not unsupported:
        # Tried now, so that descriptions which do not fit the task are refused before training.
        for examples in (train, scored):
            injector.describe(replace(examples.items[0], label=None, facts=()))
    for part in method.parts:
        for option in part.models:
            inputs.fetch(option)

    weights = weight_fingerprints(stages, cell, context, plan)
    is_uneven = setup.decoder and (
        must_shuffle(setup.task.prompt, scored.items)
        or (split is not None and must_shuffle(setup.training_prompt, train.items))
    )
    return RunData(
        model=model,
        train=train,
        validation=validation,
        scored=scored,
        fold=fold,
        auxiliary=auxiliary,
        knowledge=context.sources.get(setup.knowledge) if method.retriever else None,
        context=context,
        stages=stages,
        weight_fingerprints=weights,
        grouping=_grouping(setup, inputs),
        unsupported=unsupported or why_stages_fall_short(cell, model, asked),
        texts_left_out=left_out,
        shuffle=even_shuffle(scored.items) if is_uneven else 0,
        facts_in_source={
            name: share
            for name, source in context.sources.items()
            if (share := inputs.share_in_source(scored, source)) is not None
        },
    )


def _grouping(
    setup: TaskSetup, inputs: Inputs
) -> tuple[Configured[Retriever], Loaded[Entry]] | None:
    if setup.grouped_by is None:
        return None
    for model in setup.grouped_by.models:
        inputs.fetch(model)
    return setup.grouped_by, inputs.knowledge(setup.knowledge)


def _ask_injector(
    plan: Plan,
    cell: PlannedCell,
    inputs: Inputs,
    unsupported: str | None,
    missing: list[str] | None = None,
) -> tuple[RunContext, Sequence[Stage]]:
    setup, injector = cell.setup, cell.method.injector
    context = RunContext(
        inputs,
        shape=setup.shape,
        task=setup.name,
        trained_on=setup.trained_on,
        knowledge=setup.knowledge,
        limit=plan.request.limit,
        select=setup.select,
        split=setup.split,
        missing=missing,
    )
    stages: list[Stage] = []
    if not unsupported:
        if cell.method.retriever:
            context.knowledge()
        stages = list(injector.plugin.stages(context))
    for stage in stages:
        if not isinstance(stage, MaskedLM | Pretraining | Auxiliary):
            raise HarnessError(
                f"The injector {injector.name} gave a stage of the type {type(stage).__name__}. "
                "stages() must return a list of harness.MaskedLM, harness.Pretraining and "
                "harness.Auxiliary objects."
            )
    # wrap() runs only after the fingerprint is made, so its code is searched for such a use.
    context.reads_task_names |= any(map(_reads_task_name, injector.source.syntax))
    context.seal()
    return context, stages


def _reads_task_name(node: ast.AST) -> bool:
    match node:
        case ast.Attribute(value=ast.Name(id="event")):  # A tracker in the same file.
            return False
        case ast.Attribute(attr=name) | ast.Call(
            ast.Name(id="getattr"), [_, ast.Constant(name), *_]
        ):
            return name in ("task", "trained_on")
    return False
