"""A finished run, and the description that lets it stand in a table without its plan or data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._contracts.errors import Caveat
from .._contracts.results import Cell, Numbers, TaskColumn

Note = str | Caveat

COSTS = ("train_seconds", "score_seconds", "peak_memory_bytes", "parameters")
"""Every run has these. It may also have `trainable_parameters` and `runs_on_gpu`."""

NO_RESULTS: Mapping[str, Any] = {
    "status": "incomplete",
    "reason": None,
    **{name: [] for name in ("seeds", "runs", "predictions", "stages")},
    **{name: {} for name in ("metrics", "groups", "cost")},
}
"""The rest of a `Cell` that is only described."""


@dataclass(frozen=True, kw_only=True)
class StageDescription:
    """What a stage was asked to do. Its report in `Result.stages` says what it did."""

    title: str
    loss: str | None = None
    """The name of the loss that it reports. An edit has none."""
    epochs: int = 0
    max_texts: int | None = None
    next_sentence: bool = False
    sources: str = ""
    augmentation: str = ""
    against_forgetting: str = ""
    """How general text is mixed in, if it is."""


@dataclass(frozen=True, kw_only=True)
class Description:
    """The experiment that a run belongs to: one row on one task, with one set of settings.

    Much of it is not in the run's fingerprint, so `compare` renews it when it reuses the run.
    """

    experiment: str
    """The same for all the experiment's seeds, folds and points of its grid."""
    cell: Cell
    """Its row, options, settings, digests and notes, with no results yet."""
    column: TaskColumn
    preset: str
    device: str
    precision: str
    grid: Sequence[tuple[float, int]] = ()
    """Each learning rate and batch size that is searched."""
    sample: int | None = None
    """How many training examples `--limit` left it, if it is such a trial."""
    stages: Sequence[StageDescription] = ()
    scored_title: str = ""
    validation_title: str = ""
    gold_facts: str = ""
    """Their digest, since `recall` must be measured again when they change."""
    recall: Sequence[float | None] = ()
    """For each example that this run scored, the share of its gold facts that it was given."""
    quoted: int = 0
    """How many of those examples were given knowledge that quotes them."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """What a finished run leaves. Its only text is the answers that it generated."""

    fingerprint: str
    row: str
    task: str
    seed: int
    identity: Mapping[str, Any]
    """The run's `identity` and its evaluation set's digest. With the seed, they give the
    fingerprint."""
    descriptions: Sequence[Description] = ()
    """One for each experiment that has used the run, as two rows with equal options do."""
    time: int = 0
    """When it ended, in nanoseconds since 1970. A file's own time would not survive a copy."""
    seeds_asked: int = 0
    """The `--seeds` of its command, so that a table of runs alone can tell that one is missing."""

    predictions: Numbers
    """Each scored example's answer: a class, a candidate or a number. For generation, it is 1 if
    the answer matches and otherwise 0."""
    answers: Sequence[str] = ()
    answers_cut: int = 0
    """How many of the generated answers were still going on at the cap on their tokens."""
    scores: Mapping[str, Numbers] = field(default_factory=dict)
    """Each scored example's score, by each metric that is a mean of such scores."""
    normalised_predictions: Numbers = ()
    """Where a decoder scores candidates, the best of each example by its score per character."""
    probabilities: Sequence[Sequence[float]] = ()
    """For each scored example, those of its classes or candidates."""
    retrieved: Sequence[Sequence[Sequence[int]]] = ()
    """For each scored example and each of its queries, the entries that the model was given.
    A control's gold facts are numbered on from the last entry of any source."""
    cut_entries: Sequence[Sequence[Sequence[int]]] = ()
    """For each scored example, those that were cut short, as `[query, place, characters left]`."""
    first_retrieved: Sequence[Sequence[int]] = ()
    """What an old run has in place of both: each example's first four entries."""

    losses: Sequence[float]
    loss_terms: Sequence[float] = ()
    """At each step, the term that the injector added to the loss, if it adds one."""
    validation_scores: Sequence[float | None] = ()
    """The validation score after each epoch. The predictions are those of the best epoch."""
    drift: Sequence[Mapping[str, float]]
    """Per layer and weight matrix, the L1 distance from the pretrained model."""
    stages: Sequence[Mapping[str, Any]]
    cost: Mapping[str, int | float]
    environment: Mapping[str, Any]
    deterministic: bool = False
    """Whether nothing random went into it, so that it stands for every seed."""

    max_length: int
    """The schedule's, or the model's own limit if that is lower."""
    truncated: Mapping[str, int]
    """How many examples of each split were too long."""
    matched: Mapping[str, float]
    """The share of each split's examples that had a description."""
    knowledge_truncated: Mapping[str, int] = field(default_factory=dict)
    """How many examples of each split had a description cut short or left out."""
    answers_changed: float | None = None
    """The share of a sample's answers that changed with other examples' knowledge."""
    unknown_tokens: float = 0
    """The share of the scored examples' tokens that the model's vocabulary lacks."""
    made_equal: Mapping[str, int] = field(default_factory=dict)
    """How many scored examples got equal inputs from different texts, by `truncation` and by the
    `tokenizer`."""
    caveats: Sequence[Caveat] = ()
    """The warnings that the injector gave while it ran."""

    @property
    def point(self) -> tuple[float, int]:
        """Its place in a grid."""
        return self.identity["schedule"]["learning_rate"], self.identity["schedule"]["batch_size"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Experiment:
    """One row on one task: its stored runs, and the cell that they make."""

    description: Description
    cell: Cell
    runs: Sequence[Result]
    """In the order of their seeds, with those that the cell leaves out, such as a grid's others."""
    seeds: int
    """How many were asked for."""
    time: int | None = None
    """When it was last trained or asked for. Of some old runs, that is not known."""
    requested: int | None = None
    """When the last command that asked for it ended, unless every such command was killed."""
