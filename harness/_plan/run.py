"""The run, which is the unit that is trained, stored and reused, and its fingerprint.

A stored run is redone only when its fingerprint changes, and tests/run/test_golden.py pins those.
Something new enters one only when it is not at its default, so that earlier runs stay valid.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from functools import cached_property
from typing import Any

from .._contracts.hashing import changed_fields, digest, run_fingerprint
from .._contracts.injectors import Injector
from .._contracts.knowledge import Entry, Retriever
from .._contracts.metrics import metric_digests
from .._contracts.results import WITH_GOLD_FACTS
from .._contracts.stages import Edit, MaskedLM, ModelStage, trains_encoder
from .._contracts.tasks import Example, Prompt, Shape
from .._data.load import Loaded, digest_items
from .._data.own.naming import short_name
from .._data.splits import Fold
from .._model.files import ModelFiles
from .._plugins.options import Configured
from .context import RunContext
from .general_text import GeneralText
from .plan import Plan, PlannedCell
from .presets import Schedule

CORE_VERSION = 4
"""Raise this with any change to the core that changes results, and all stored runs are redone."""


@dataclass(frozen=True, kw_only=True)
class Run:
    """One method on one task, with one model, one set of hyper-parameters and one seed."""

    plan: Plan
    cell: PlannedCell
    schedule: Schedule
    repeat: int
    """Which of `--seeds` it belongs to. It seeds the stages, which tasks and folds can share."""
    fold: Fold | None
    """Under `--folds`, the one that is scored."""
    model: ModelFiles
    train: Loaded[Example]
    """It is empty if the cell does not fine-tune."""
    validation: Loaded[Example] | None
    """The examples on which the best epoch and the best hyper-parameters are chosen."""
    scored: Loaded[Example]
    """The evaluation set, whose score the table shows."""
    auxiliary: Sequence[Loaded[Example]]
    """Examples that the injector mixes into the training set."""
    knowledge: Loaded[Entry] | None
    """What the retriever searches, if there is one."""
    context: RunContext
    stages: Sequence[ModelStage]
    """What changes the model before fine-tuning, in order."""
    stage_owners: Sequence[Configured[Injector]]
    """The injector behind each stage. A combination therefore shares its parts' stages."""
    held_as: str
    """How the pretrained weights are loaded: as `fp32`, `bf16`, `fp16` or `4bit`."""
    grouping: tuple[Configured[Retriever], Loaded[Entry]] | None
    """Under `--batches shared`, the retrieval that decides the batches of every row."""
    unsupported: str | None
    """Why the method cannot run here, if it cannot."""
    chat: str | None
    """The chat template that prompts go into, if any."""
    solved: Loaded[Example] | None
    """Under `--shots`, the training examples from which those are drawn."""
    general: GeneralText
    """What the stages' forgetting is measured on."""
    stage_general: Sequence[GeneralText]
    """For each stage, the general text that it uses."""
    texts_left_out: int
    """How many of the stages' texts repeated a scored or validation passage."""
    shuffle: int
    """The seed by which a prompt's lettered candidates are shuffled, or 0."""
    facts_in_source: Mapping[str, float]
    """If the scored examples have gold facts, the share that is in each source that is read."""
    _recipes: dict[str | None, list[str]] = field(default_factory=dict)
    """A cell's runs share this, since the texts of a stage take long to digest."""

    @property
    def splits(self) -> list[Loaded[Example]]:
        """Every set of examples that the run encodes."""
        every = (self.train, self.validation, self.scored, *self.auxiliary)
        return [split for split in every if split and split.items]

    @property
    def datasets(self) -> list[Loaded[Any]]:
        """Every data set that the run reads."""
        asked: list[Loaded[Any]] = [*self.context.splits.values(), *self.context.sources.values()]
        return [*self.splits, *filter(None, [self.solved]), *asked]

    @property
    def unseen(self) -> list[Example]:
        """The examples that nothing may be trained on."""
        return [*self.scored.items, *(self.validation.items if self.validation else ())]

    @property
    def asking(self) -> tuple[Prompt | None, bool]:
        """For a stage's questions: the task's prompt, and whether its examples have two texts."""
        if self.cell.shape is not Shape.GENERATION:
            return None, True
        return self.cell.task.prompt, any(example.pair for example in self.scored.items)

    @property
    def seed(self) -> int:
        """No two folds start from the same head, so the luck of a seed averages out over them."""
        return self.repeat * self.fold.count + self.fold.number if self.fold else self.repeat

    @property
    def trains_nothing(self) -> bool:
        """Whether it may turn out to have nothing random in it, which its result will say."""
        draws = self.cell.method.control in ("random", "noisy")
        return not (self.schedule.epochs or self.stages or draws)

    @cached_property
    def first(self) -> "Run | None":
        """The first seed's run, if that may turn out to stand for this one."""
        return replace(self, repeat=0) if self.repeat and self.trains_nothing else None

    @cached_property
    def fingerprint(self) -> str:
        """The name under which the run's result is stored."""
        return run_fingerprint(self.identity, self.scored.digest, self.seed)

    @cached_property
    def training_key(self) -> str:
        """Runs with the same key train the same model, and differ only in what they score."""
        return f"{digest(self.identity)}-{self.seed}"

    @cached_property
    def uncontrolled(self) -> "Run | None":
        """For a control whose stages have a stopping rule: the run whose epochs they copy."""
        stops = any(not isinstance(stage, Edit) and stage.until for stage in self.stages)
        if not (stops and self.cell.method.control in ("random", "repeat")):
            return None
        return replace(
            self, cell=replace(self.cell, method=replace(self.cell.method, control=None))
        )

    @property
    def weight_fingerprints(self) -> list[str]:
        """Of the pretrained weights, and then of each stage's recipe, which has no seed."""
        if (control := self.cell.method.control) not in self._recipes:
            self._recipes[control] = _weight_fingerprints(self)
        return self._recipes[control]

    @cached_property
    def stage_fingerprints(self) -> list[str]:
        """The names under which each stage's changes to the weights are cached."""
        return [digest([recipe, self.repeat]) for recipe in self.weight_fingerprints[1:]]

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Everything but the seed that affects the trained model. It holds no path."""
        cell, method, context = self.cell, self.cell.method, self.context
        identity = {
            **_numerics(self.plan),
            "weights": self.weight_fingerprints[-1],
            "injector": method.injector.identity,
            "retriever": method.retriever and method.retriever.identity,
            "knowledge": [source.digest for source in context.sources.values()],
            "other_tasks": [split.digest for split in context.splits.values()],
            "shape": cell.shape,
            "classes": len(cell.task.labels),
            "train": [split.digest for split in (self.train, *self.auxiliary)],
            "control": method.control,
            "schedule": asdict(self.schedule),
            "selecting": self.validation and [self.validation.digest, cell.task.metrics],
            "grouping": self.grouping and [self.grouping[0].identity, self.grouping[1].digest],
        }
        if names := _task_names(cell):
            identity["task_names"] = names
        if method.per_candidate:
            identity["query"] = "candidate"
        if method.control in WITH_GOLD_FACTS:
            # A split's own digest leaves its gold facts out, since no other row sees them.
            identity["facts"] = digest([[e.facts for e in split.items] for split in self.splits])
        if context.triple_sources:
            identity["triples"] = [source.digest for source in context.triple_sources.values()]
        if (self.validation or cell.decoding) and (plugged := metric_digests(cell.task.metrics)):
            identity["metrics"] = [*plugged, *(cell.task.metrics if cell.decoding else ())]
        if cell.decoder:
            prompts = (cell.task.prompt, cell.training_prompt)
            identity["prompts"] = [p and list(astuple(p)) for p in prompts]
            verbatim = ([e.verbatim_choices for e in split.items] for split in self.splits)
            identity["verbatim"] = [digest(choices) for choices in verbatim if any(choices)]
        if cell.decoding:
            identity["decoding"] = list(map(str, astuple(cell.decoding)))
        if self.chat:
            identity["chat"] = digest(self.chat)
        if self.solved:
            identity["shots"] = [self.plan.request.shots, self.solved.digest]
        if self.general.texts:
            identity["forgetting"] = self.general.digest
        if self.fold:
            identity["fold"] = [self.fold.number, self.fold.count, self.fold.pool.digest]
        if self.shuffle:
            identity["shuffle"] = self.shuffle
        return identity


def _weight_fingerprints(run: Run) -> list[str]:
    cell, context, chain = run.cell, run.context, [run.cell.model.digest]
    if run.held_as not in ("fp32", run.model.saved_as):  # Then they are rounded.
        chain = [digest([chain, run.held_as])]
    if run.model.config.get("attn_logit_softcapping"):  # An earlier run may have lacked the cap.
        chain = [digest([chain, "soft-capped"])]
    for stage, owner, general in zip(run.stages, run.stage_owners, run.stage_general, strict=True):
        fields: dict[str, Any]
        if isinstance(stage, Edit):
            fields = {"title": stage.title, "knowledge": digest_items(stage.knowledge)}
        elif isinstance(stage, MaskedLM):
            fields = changed_fields(stage) | {"texts": list(stage.texts)}
        else:
            examples = [[e.text, e.pair, e.label, *e.facts] for e in stage.examples]
            fields = changed_fields(stage) | {"examples": examples}
            if any(answers := [e.answers for e in stage.examples]):
                fields |= {"answers": [answers, _wording(run)]}
        fields.pop("general_text", None)  # It may be a path.
        fields |= {"general_text": general.digest} if general.texts else {}
        if augmentation := fields.get("augmentation"):
            writer, unseen = augmentation.writer or cell.model, [e.query for e in run.unseen]
            passages = digest_items(augmentation.passages)
            fields["augmentation"] = [writer.digest, passages, digest(unseen), _wording(run)]
        # These run the injector's own code, which may use all that the context gave it.
        if isinstance(stage, Edit) or trains_encoder(stage) or augmentation:
            read = (context.sources, context.triple_sources, context.splits)
            digests = [[loaded.digest for loaded in by_name.values()] for by_name in read]
            fields |= {"injector": [owner.identity, context.shape, digests, _task_names(cell)]}
        fields |= {"shuffled": True} if cell.method.control == "random" else {}
        fields |= {"repeated": True} if cell.method.control == "repeat" and augmentation else {}
        if run.uncontrolled and fields.keys() & {"shuffled", "repeated"}:
            fields["rounds"] = "as its method"
        chain.append(digest([chain[-1], fields, _numerics(run.plan)]))
    return chain


def _wording(run: Run) -> list[object]:
    prompt, paired = run.asking
    return [prompt and astuple(prompt), paired, run.chat]


def _task_names(cell: PlannedCell) -> list[str]:
    is_read = cell.method.injector.plugin.reads_task_name
    return [cell.task_key, short_name(cell.trained_on)] if is_read else []


def _numerics(plan: Plan) -> dict[str, Any]:
    return {
        "numerics": CORE_VERSION,
        "device": {"kind": plan.device.kind, "precision": plan.device.precision},
        "token_budget": plan.request.token_budget,
    } | ({"devices": plan.device.count} if plan.device.count > 1 else {})
