"""Gathers each planned cell's data, model and stages into jobs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from .._contracts.injectors import Auxiliary, MaskedLM, Stage
from .._contracts.knowledge import Entry, Retriever
from .._data.holdout import hold_out
from .._data.load import Loaded, check_examples
from .._errors import MissingInputError
from .._plugins.options import Configured
from .._training.corpus import Shuffled
from .context import RunContext
from .inputs import Inputs, sample
from .job import Job, weights_after
from .plan import Plan, PlannedCell


def make_jobs(plan: Plan, inputs: Inputs) -> list[list[Job]]:
    return [make_grid(plan, cell, inputs) for cell in plan.cells]


def make_grid(plan: Plan, cell: PlannedCell, inputs: Inputs) -> list[Job]:
    """A job per point of the cell's grid."""
    job = _make_job(plan, cell, inputs)
    return [replace(job, schedule=point) for point in cell.protocol.grid]


def missing_inputs(plan: Plan, inputs: Inputs) -> list[str]:
    """Every input that is not on this machine, where `make_jobs` stops at the first."""
    missing: list[str] = []
    for cell in plan.cells:
        protocol = cell.protocol
        steps: list[Callable[[], object]] = [
            partial(inputs.split, protocol.trained_on, "train"),
            partial(inputs.split, protocol.name, protocol.split),
            partial(_ask_injector, cell, inputs, missing),
            partial(inputs.checkpoint, cell.model),
            *(partial(inputs.fetch, model) for part in cell.method.parts for model in part.models),
            partial(_grouping, plan, cell, inputs),
        ]
        for step in steps:
            try:
                step()
            except MissingInputError as error:
                missing.append(str(error))
    return list(dict.fromkeys(missing))


def _make_job(plan: Plan, cell: PlannedCell, inputs: Inputs) -> Job:
    protocol, limit = cell.protocol, plan.request.limit
    train = inputs.training(protocol.trained_on, protocol.name, limit)
    scored = inputs.split(protocol.name, protocol.split)
    selecting = None
    if protocol.select == "holdout":
        train, selecting = hold_out(train)
    elif protocol.select == "dev":
        selecting = inputs.split(protocol.name, "dev")
    context, stages = _ask_injector(cell, inputs)
    pretraining = [stage for stage in stages if isinstance(stage, MaskedLM)]
    if cell.method.control == "random":
        pretraining = [Shuffled(**vars(stage)) for stage in pretraining]
    auxiliary = []
    for stage in stages:
        if isinstance(stage, Auxiliary):
            check_examples(stage.title, stage.examples, protocol.shape, len(protocol.task.labels))
            whole = Loaded(stage.title, stage.examples, {}, len(stage.examples), None)
            auxiliary.append(sample(whole, limit))
    if not cell.unsupported:
        # Tried now, so that descriptions which do not fit the task are refused before training.
        for split in (train, scored):
            cell.method.injector.plugin.describe(replace(split.items[0], label=None))
    for part in cell.method.parts:
        for model in part.models:
            inputs.fetch(model)
    return Job(
        plan=plan,
        cell=cell,
        schedule=protocol.grid[0],
        checkpoint=inputs.checkpoint(cell.model),
        weights=weights_after(pretraining, cell.model, plan),
        train=train,
        selecting=selecting,
        scored=scored,
        context=context,
        pretraining=pretraining,
        auxiliary=auxiliary,
        grouping=_grouping(plan, cell, inputs),
    )


def _grouping(
    plan: Plan, cell: PlannedCell, inputs: Inputs
) -> tuple[Configured[Retriever], Loaded[Entry]] | None:
    if plan.grouped_by is None:
        return None
    for model in plan.grouped_by.models:
        inputs.fetch(model)
    return plan.grouped_by, inputs.knowledge(cell.protocol.knowledge)


def _ask_injector(
    cell: PlannedCell, inputs: Inputs, missing: list[str] | None = None
) -> tuple[RunContext, Sequence[Stage]]:
    protocol = cell.protocol
    context = RunContext(
        shape=protocol.shape,
        task=protocol.name,
        trained_on=protocol.trained_on,
        inputs=inputs,
        default_knowledge=protocol.knowledge,
        missing=missing,
    )
    stages: Sequence[Stage] = ()
    if not cell.unsupported:
        if cell.method.retriever:
            context.knowledge()
        stages = cell.method.injector.plugin.stages(context)
    context.fingerprinted = True
    return context, stages
