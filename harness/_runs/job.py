"""A planned cell with its inputs in hand, and so with a fingerprint."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from .._contracts.injectors import MaskedLM
from .._contracts.knowledge import Entry
from .._contracts.tasks import Example, Shape
from .._data.load import Loaded
from .._errors import HarnessError, MissingInputError
from .._hashing import digest
from .._model.checkpoint import Checkpoint
from .inputs import Inputs
from .plan import Plan, PlannedCell

NUMERICS = 1
"""Raise this with any change to the core that changes a result, and stored runs are redone."""


@dataclass
class JobContext:
    """Notes all that an injector reads, since that belongs in the fingerprint."""

    shape: Shape
    inputs: Inputs
    default: str
    sources: dict[str, Loaded[Entry]] = field(default_factory=dict)
    fingerprinted: bool = False

    def knowledge(self, name: str | None = None) -> Sequence[Entry]:
        name = name or self.default
        if name not in self.sources:
            if self.fingerprinted:
                raise HarnessError(
                    f"The injector first asked for {name!r} in wrap(), too late for the run's "
                    "fingerprint. Call context.knowledge() for it in stages() too."
                )
            self.sources[name] = self.inputs.knowledge(name)
        return self.sources[name].items


@dataclass(frozen=True, kw_only=True)
class Job:
    plan: Plan
    cell: PlannedCell
    checkpoint: Checkpoint
    train: Loaded[Example]
    scored: Loaded[Example]
    context: JobContext
    stages: Sequence[MaskedLM]

    @property
    def unsupported(self) -> str | None:
        if self.stages and not self.checkpoint.has_vocabulary_head:
            return "The model was saved without its masked-LM head, which this needs."
        return self.cell.unsupported

    @property
    def knowledge(self) -> Loaded[Entry]:
        """What the retriever searches."""
        return self.context.sources[self.cell.knowledge]

    @cached_property
    def weights(self) -> list[str]:
        """Fingerprints of the pretrained weights, and then of the weights after each stage."""
        chain = [self.checkpoint.digest]
        for stage in self.stages:
            settings = vars(stage) | {"texts": list(stage.texts)}
            chain.append(digest([chain[-1], settings, self._numerics]))
        return chain

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that changes the result, but for the seed. It holds no path."""
        cell, method = self.cell, self.cell.method
        return {
            **self._numerics,
            "weights": self.weights[-1],
            "injector": method.injector.identity,
            "retriever": method.retriever and method.retriever.identity,
            "knowledge": [source.digest for source in self.context.sources.values()],
            "shape": cell.task.shape,
            "classes": len(cell.task.labels),
            "train": self.train.digest,
            "scored": self.scored.digest,
            "schedule": asdict(cell.schedule),
        }

    @property
    def _numerics(self) -> dict[str, Any]:
        budget = self.plan.request.token_budget
        return {"numerics": NUMERICS, "device": asdict(self.plan.device), "token_budget": budget}

    def fingerprint(self, seed: int) -> str:
        return digest([self.identity, seed])


def make_jobs(plan: Plan, inputs: Inputs) -> list[Job]:
    return [_make_job(plan, cell, inputs) for cell in plan.cells]


def missing_inputs(plan: Plan, inputs: Inputs) -> list[str]:
    """Every input that is not on this machine, where `make_jobs` stops at the first."""
    missing = []
    for cell in plan.cells:
        for step in (_train, _scored, _stages, _checkpoint):
            try:
                step(plan, cell, inputs)
            except MissingInputError as error:
                missing.append(str(error))
    return list(dict.fromkeys(missing))


def _make_job(plan: Plan, cell: PlannedCell, inputs: Inputs) -> Job:
    train, scored = _train(plan, cell, inputs), _scored(plan, cell, inputs)
    context, stages = _stages(plan, cell, inputs)
    return Job(
        plan=plan,
        cell=cell,
        checkpoint=_checkpoint(plan, cell, inputs),
        train=train,
        scored=scored,
        context=context,
        stages=stages,
    )


def _train(plan: Plan, cell: PlannedCell, inputs: Inputs) -> Loaded[Example]:
    return inputs.split(cell.task_name, "train", plan.request.limit)


def _scored(plan: Plan, cell: PlannedCell, inputs: Inputs) -> Loaded[Example]:
    return inputs.split(cell.task_name, "dev")


def _checkpoint(plan: Plan, cell: PlannedCell, inputs: Inputs) -> Checkpoint:
    return inputs.checkpoint(cell.model)


def _stages(plan: Plan, cell: PlannedCell, inputs: Inputs) -> tuple[JobContext, list[MaskedLM]]:
    context, stages = JobContext(cell.task.shape, inputs, cell.knowledge), []
    if not cell.unsupported:
        if cell.method.retriever:
            context.knowledge()
        stages = list(cell.method.injector.plugin.stages(context))
    context.fingerprinted = True
    return context, stages
