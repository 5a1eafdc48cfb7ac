"""A planned cell with its inputs in hand, and so with a fingerprint."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

from .._contracts.injectors import Auxiliary, Injector, MaskedLM, Stage
from .._contracts.knowledge import Entry, Retriever
from .._contracts.tasks import Example, Shape
from .._data.load import Loaded, check_examples
from .._errors import MissingInputError
from .._hashing import digest
from .._model.checkpoint import Checkpoint
from .._plugins.options import Configured
from .._training.corpus import divide
from .context import RunContext
from .inputs import Inputs, sample
from .leaks import count_seen
from .plan import Plan, PlannedCell

NUMERICS = 2
"""Raise this with any change to the core that changes a result, and stored runs are redone."""


@dataclass(frozen=True, kw_only=True)
class Job:
    plan: Plan
    cell: PlannedCell
    checkpoint: Checkpoint
    train: Loaded[Example]
    scored: Loaded[Example]
    context: RunContext
    pretraining: Sequence[MaskedLM]
    auxiliary: Sequence[Loaded[Example]]
    grouping: tuple[Configured[Retriever], Loaded[Entry]] | None
    """Under `--batches shared`, the retrieval that decides the batches of every row."""

    @property
    def unsupported(self) -> str | None:
        needs_head = self.pretraining or self.cell.protocol.shape is Shape.CLOZE
        if needs_head and "vocabulary" not in self.checkpoint.heads:
            return "The model was saved without its masked-LM head, which this needs."
        injector = type(self.cell.method.injector.plugin)
        stages_alone = injector.stages is not Injector.stages and injector.wrap is Injector.wrap
        if stages_alone and not (self.cell.unsupported or self.pretraining or self.auxiliary):
            return "It has no stage for this task, so it would only repeat the baseline."
        return self.cell.unsupported

    @property
    def knowledge(self) -> Loaded[Entry]:
        """What the retriever searches."""
        return self.context.sources[self.cell.protocol.knowledge]

    @cached_property
    def leak(self) -> str | None:
        """A warning, if the injector's stages train on passages that are scored."""
        texts = [text for stage in self.pretraining for text in divide(stage)[1]]
        texts += [example.text for extra in self.auxiliary for example in extra.items]
        seen = self._seen_in(texts)
        return seen and f"its stages train on {seen}, which may raise its score."

    @cached_property
    def overlap(self) -> str | None:
        """A warning, if another task is trained on and has passages that are scored."""
        if self.cell.protocol.trained_on == self.cell.protocol.name:
            return None
        seen = self._seen_in({example.text for example in self.train.items})
        return seen and f"{self.train.title} has {seen}, which may raise every score there."

    def _seen_in(self, texts: Iterable[str]) -> str | None:
        passages = {example.text for example in self.scored.items}
        seen = count_seen(passages, texts)
        return (
            f"{seen:,} of the {len(passages):,} passages of {self.scored.title}" if seen else None
        )

    @cached_property
    def weights(self) -> list[str]:
        """Fingerprints of the pretrained weights, and then of the weights after each stage."""
        chain = [self.cell.model.digest]
        for stage in self.pretraining:
            settings = vars(stage) | {"texts": list(stage.texts)}
            chain.append(digest([chain[-1], settings, self._numerics]))
        return chain

    @cached_property
    def training(self) -> dict[str, Any]:
        """All that changes the trained model, but for the seed. It holds no path."""
        protocol, method, context = self.cell.protocol, self.cell.method, self.context
        return {
            **self._numerics,
            "weights": self.weights[-1],
            "injector": method.injector.identity,
            "retriever": method.retriever and method.retriever.identity,
            "knowledge": [source.digest for source in context.sources.values()],
            "other_tasks": [split.digest for split in context.splits.values()],
            "shape": protocol.shape,
            "classes": len(protocol.task.labels),
            "train": [split.digest for split in (self.train, *self.auxiliary)],
            "schedule": asdict(protocol.schedule),
            "grouping": self.grouping and [self.grouping[0].identity, self.grouping[1].digest],
        }

    @property
    def _numerics(self) -> dict[str, Any]:
        budget = self.plan.request.token_budget
        return {"numerics": NUMERICS, "device": asdict(self.plan.device), "token_budget": budget}

    def fingerprint(self, seed: int) -> str:
        return digest([self.training, self.scored.digest, seed])


def make_jobs(plan: Plan, inputs: Inputs) -> list[Job]:
    return [_make_job(plan, cell, inputs) for cell in plan.cells]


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
    context, stages = _ask_injector(cell, inputs)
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
        checkpoint=inputs.checkpoint(cell.model),
        train=train,
        scored=scored,
        context=context,
        pretraining=[stage for stage in stages if isinstance(stage, MaskedLM)],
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
