"""What a run's fingerprint is made of. A stored run is redone only when its result would differ.

The keys here are part of the stored format, and tests/test_golden.py pins them. Something new
enters only when it is not at its default, so that the fingerprints of earlier runs stay valid.
"""

from collections.abc import Sequence
from typing import Any

from .._contracts.hashing import digest, named_fields
from .._contracts.metrics import metric_digests
from .._contracts.stages import MaskedLM, Pretraining, trains_encoder
from .._data.own.naming import short_name
from .._training.schedule import Schedule
from .context import RunContext
from .data import RunData
from .plan import Plan, PlannedCell

CORE_VERSION = 3
"""Raise this with any change to the core that changes results, and all stored runs are redone."""

_SCHEDULE = (
    "epochs",
    "learning_rate",
    "batch_size",
    "max_length",
    "warmup",
    "weight_decay",
    "max_gradient_norm",
)
_STAGE = ("epochs", "learning_rate", "batch_size", "max_length", "max_texts", "next_sentence")


def run_identity(
    plan: Plan, cell: PlannedCell, data: RunData, schedule: Schedule
) -> dict[str, Any]:
    """Everything but the seed that affects the trained model. It holds no path."""
    setup, method, context = cell.setup, cell.method, data.context
    identity = {
        **_numerics(plan),
        "weights": data.weight_fingerprints[-1],
        "injector": method.injector.identity,
        "retriever": method.retriever and method.retriever.identity,
        "knowledge": [source.digest for source in context.sources.values()],
        "other_tasks": [split.digest for split in context.splits.values()],
        "shape": setup.shape,
        "classes": len(setup.task.labels),
        "train": [split.digest for split in (data.train, *data.auxiliary)],
        "control": method.control,
        "schedule": schedule_fields(schedule),
        "selecting": data.validation and [data.validation.digest, setup.task.metrics],
        "grouping": data.grouping and [data.grouping[0].identity, data.grouping[1].digest],
    }
    # Stages count by their content, so the names matter only if the encoder can see them.
    if context.reads_task_names and method.wraps:
        identity["task_names"] = [setup.key, short_name(setup.trained_on)]
    if method.per_candidate:
        identity["query"] = "candidate"
    if method.control == "gold":
        # A split's own digest leaves its gold facts out, since no other row sees them.
        identity["facts"] = digest([[e.facts for e in split.items] for split in data.splits])
    if context.triple_sources:
        identity["triples"] = [source.digest for source in context.triple_sources.values()]
    if data.validation and (plugged := metric_digests(setup.task.metrics)):
        identity["metrics"] = plugged
    if setup.decoder:
        prompts = (setup.task.prompt, setup.training_prompt)
        identity["prompts"] = [
            prompt and [prompt.context, prompt.continuation] for prompt in prompts
        ]
        verbatim = ([e.verbatim_choices for e in split.items] for split in data.splits)
        identity["verbatim"] = [digest(choices) for choices in verbatim if any(choices)]
    if data.fold:
        identity["fold"] = [data.fold.number, data.fold.count, data.fold.pool.digest]
    if data.shuffle:
        identity["shuffle"] = data.shuffle
    return identity


def schedule_fields(schedule: Schedule) -> dict[str, Any]:
    """The schedule as fingerprints, leaderboards and trackers hold it."""
    return named_fields(schedule, _SCHEDULE)


def weight_fingerprints(
    stages: Sequence[MaskedLM | Pretraining], cell: PlannedCell, context: RunContext, plan: Plan
) -> list[str]:
    """Of the pretrained weights, and then of each stage's recipe. A run adds its seed."""
    chain = [cell.model.digest]
    for stage in stages:
        if isinstance(stage, MaskedLM):
            fields = named_fields(stage, _STAGE) | {"texts": list(stage.texts)}
        else:
            examples = [[e.text, e.pair, e.label] for e in stage.examples]
            fields = named_fields(stage, ()) | {"examples": examples}
        if trains_encoder(stage):
            fields["encoder"] = _all_that_wrap_sees(cell, context)
        fields |= {"shuffled": True} if cell.method.control == "random" else {}
        chain.append(digest([chain[-1], fields, _numerics(plan)]))
    return chain


def _all_that_wrap_sees(cell: PlannedCell, context: RunContext) -> list[Any]:
    read = (context.sources, context.triple_sources, context.splits)
    digests = [[loaded.digest for loaded in by_name.values()] for by_name in read]
    names = [cell.setup.key, short_name(cell.setup.trained_on)] if context.reads_task_names else []
    return [cell.method.injector.identity, context.shape, digests, names]


def _numerics(plan: Plan) -> dict[str, Any]:
    return {
        "numerics": CORE_VERSION,
        "device": {"kind": plan.device.kind, "precision": plan.device.precision},
        "token_budget": plan.request.token_budget,
    }
