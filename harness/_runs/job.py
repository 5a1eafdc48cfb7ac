"""A planned cell with its inputs in hand, and so with a fingerprint."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from .._contracts.injectors import Injector, MaskedLM
from .._contracts.knowledge import Entry, Retriever
from .._contracts.models import Model
from .._contracts.tasks import Example, Shape
from .._data.load import Loaded
from .._disk import cache_dir
from .._hashing import digest
from .._model.checkpoint import Checkpoint
from .._plugins.options import Configured
from .._training.corpus import divide
from .._training.schedule import Schedule
from .context import RunContext
from .leaks import count_repeats, count_seen
from .plan import Plan, PlannedCell

NUMERICS = 2
"""Raise this with any change to the core that changes a result, and stored runs are redone."""


@dataclass(frozen=True, kw_only=True)
class Job:
    plan: Plan
    cell: PlannedCell
    schedule: Schedule
    """One point of the protocol's grid."""
    checkpoint: Checkpoint
    weights: Sequence[str]
    """Fingerprints of the pretrained weights, and then of the weights after each stage."""
    train: Loaded[Example]
    selecting: Loaded[Example] | None
    """The examples that choose the epoch and the settings."""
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
        method = self.cell.method
        if method.control == "random" and not (method.retriever or self.pretraining):
            return self.cell.unsupported or "It has no corpus to shuffle for this task."
        stages_alone = method.has_stages and type(method.injector.plugin).wrap is Injector.wrap
        if stages_alone and not (self.cell.unsupported or self.pretraining or self.auxiliary):
            return "It has no stage for this task, so it would only repeat the baseline."
        return self.cell.unsupported

    @property
    def knowledge(self) -> Loaded[Entry]:
        """What the retriever searches."""
        return self.context.sources[self.cell.protocol.knowledge]

    @property
    def data(self) -> list[Loaded[Any]]:
        """All that it reads."""
        read: list[Loaded[Any]] = [*self.context.splits.values(), *self.context.sources.values()]
        return [self.train, *filter(None, [self.selecting]), self.scored, *self.auxiliary, *read]

    @cached_property
    def leak(self) -> str | None:
        """A warning, if the injector's stages train on passages that are scored or chosen on."""
        texts = [text for stage in self.pretraining for text in divide(stage)[1]]
        texts += [example.text for extra in self.auxiliary for example in extra.items]
        if seen := _seen_in(self.scored, texts):
            return f"its stages train on {seen}, which may raise its score."
        if self.selecting and (seen := _seen_in(self.selecting, texts)):
            return f"its stages train on {seen}, which may mislead the choice of its settings."
        return None

    @cached_property
    def overlap(self) -> str | None:
        """A warning, if training has scored examples or, from another task, their passages."""
        seen, scored = None, self.scored
        if self.cell.protocol.trained_on != self.cell.protocol.name:
            seen = _seen_in(scored, {example.text for example in self.train.items})
        if not seen and (repeats := count_repeats(scored.items, self.train.items)):
            seen = f"{repeats:,} of the {len(scored.items):,} examples of {scored.title}"
        return seen and f"{self.train.title} has {seen}, which may raise every score there."

    @cached_property
    def training(self) -> dict[str, Any]:
        """All that changes the trained model, but for the seed. It holds no path."""
        protocol, method, context = self.cell.protocol, self.cell.method, self.context
        return {
            **_numerics(self.plan),
            "weights": self.weights[-1],
            "injector": method.injector.identity,
            "retriever": method.retriever and method.retriever.identity,
            "knowledge": [source.digest for source in context.sources.values()],
            "other_tasks": [split.digest for split in context.splits.values()],
            "shape": protocol.shape,
            "classes": len(protocol.task.labels),
            "train": [split.digest for split in (self.train, *self.auxiliary)],
            "control": method.control,
            "schedule": asdict(self.schedule),
            "selecting": self.selecting and [self.selecting.digest, protocol.task.metrics],
            "grouping": self.grouping and [self.grouping[0].identity, self.grouping[1].digest],
        }

    def key(self, seed: int) -> str:
        """Names a training, whichever tasks it is scored on."""
        return f"{digest(self.training)}-{seed}"

    def fingerprint(self, seed: int) -> str:
        return digest([self.training, self.scored.digest, seed])


def _seen_in(split: Loaded[Example], texts: Iterable[str]) -> str | None:
    passages = {example.text for example in split.items}
    seen = count_seen(passages, texts)
    return f"{seen:,} of the {len(passages):,} passages of {split.title}" if seen else None


def stage_path(weights: str) -> Path:
    return cache_dir() / "stages" / f"{weights}.safetensors"


def _numerics(plan: Plan) -> dict[str, Any]:
    budget = plan.request.token_budget
    return {"numerics": NUMERICS, "device": asdict(plan.device), "token_budget": budget}


def weights_after(stages: Sequence[MaskedLM], model: Model, plan: Plan) -> list[str]:
    chain = [model.digest]
    for stage in stages:
        chain.append(
            digest([chain[-1], vars(stage) | {"texts": list(stage.texts)}, _numerics(plan)])
        )
    return chain
