"""Finished runs: a JSON file each in OUT/runs, named by the run's fingerprint."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._contracts.errors import Caveat, check_format
from .._contracts.hashing import digest, run_fingerprint
from .._progress import Progress
from .._storage import DamagedError, locked, write_text

if TYPE_CHECKING:
    from pydantic import TypeAdapter

FORMAT = 3
"""Format 1 has no checksum, and only the first few of an example's entries. Format 2 does not say
which entries were cut short."""

COSTS = ("train_seconds", "score_seconds", "peak_memory_bytes", "parameters")
"""Every run has these. One from after the first release also has `trainable_parameters`, and
one that shared a GPU has `runs_on_gpu`."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """What a finished run leaves: its predictions, losses and costs. It holds no score."""

    fingerprint: str
    row: str
    task: str
    seed: int
    identity: Mapping[str, Any]
    """The run's `identity` and its evaluation set's digest. With the seed, they give the
    fingerprint."""
    predictions: Sequence[int | float]
    losses: Sequence[float]
    cost: Mapping[str, int | float]
    max_length: int
    """The schedule's, or the model's own limit if that is lower."""
    truncated: Mapping[str, int]
    """How many examples of each split were too long."""
    matched: Mapping[str, float]
    """The share of each split's examples that had a description."""
    drift: Sequence[Mapping[str, float]]
    """Per layer and weight matrix, the L1 distance from the pretrained model."""
    stages: Sequence[Mapping[str, Any]]
    environment: Mapping[str, Any]
    validation_scores: Sequence[float | None] = ()
    """The validation score after each epoch. The predictions are those of the best epoch."""
    retrieved: Sequence[Sequence[Sequence[int]]] = ()
    """For each scored example and each of its queries, the entries that the model was given.
    In a gold control, they are places among the example's gold facts."""
    cut_entries: Sequence[Sequence[Sequence[int]]] = ()
    """For each scored example, those that were cut short, as `[query, place, characters left]`."""
    first_retrieved: Sequence[Sequence[int]] = ()
    """What format 1 has in place of both: each example's first four entries."""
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
    normalised_predictions: Sequence[int | float] = ()
    """Where a decoder scores candidates, the best of each example by its score per character."""
    loss_terms: Sequence[float] = ()
    """At each step, the term that the injector added to the loss, if it adds one."""
    probabilities: Sequence[Sequence[float]] = ()
    """For each scored example, those of its classes or candidates."""
    deterministic: bool = False
    """Whether nothing random went into it, so that it stands for every seed."""


def costs_by_seed(results: Sequence[Result]) -> dict[str, list[int | float]]:
    costs = {
        name: [result.cost[name] for result in results]
        for name in (*COSTS, "trainable_parameters")
        if all(name in result.cost for result in results)
    }
    on_gpu = [result.cost.get("runs_on_gpu", 1) for result in results]
    return costs | ({"runs_on_gpu": on_gpu} if any(runs > 1 for runs in on_gpu) else {})


# Each key of the file, and the field that it holds.
_KEYS = {
    "fingerprint": "fingerprint",
    "row": "row",
    "task": "task",
    "seed": "seed",
    "identity": "identity",
    "predictions": "predictions",
    "losses": "losses",
    "cost": "cost",
    "max_length": "max_length",
    "cut": "truncated",
    "matched": "matched",
    "drift": "drift",
    "stages": "stages",
    "environment": "environment",
    "selecting": "validation_scores",
    "retrieved": "first_retrieved",
    "given": "retrieved",
    "given_cut": "cut_entries",
    "deterministic": "deterministic",
    "knowledge_cut": "knowledge_truncated",
    "answers_changed": "answers_changed",
    "unknown_tokens": "unknown_tokens",
    "made_equal": "made_equal",
    "caveats": "caveats",
    "loss_terms": "loss_terms",
    "probabilities": "probabilities",
    "normalised_predictions": "normalised_predictions",
}


class ResultStore:
    """The results in one `--out` folder."""

    def __init__(self, out: Path, progress: Progress) -> None:
        self.folder = out / "runs"
        self._progress = progress

    def path(self, fingerprint: str) -> Path:
        return self.folder / f"{fingerprint}.json"

    def fingerprints(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("[0-9a-f]" * 32 + ".json"))

    def load(self, fingerprint: str, examples: int | None = None) -> Result | None:
        """The run's result on that many scored examples. A damaged one counts as not done."""
        path = self.path(fingerprint)
        if not path.is_file():
            return None
        try:
            result = read_result(path)
            _verify(result, fingerprint, examples or len(result.predictions))
        except DamagedError as error:
            self._progress.say(f"{path} is damaged ({error}), so that run counts as not done.")
            return None
        return result

    def save(self, result: Result) -> None:
        stored = {key: getattr(result, name) for key, name in _KEYS.items()}
        stored["caveats"] = [
            {"text": caveat.text, "kind": caveat.kind} for caveat in result.caveats
        ]
        stored = {"format": FORMAT, **stored, "checksum": digest(stored)}
        write_text(self.path(result.fingerprint), json.dumps(stored, allow_nan=False))

    def lock(self, name: str) -> AbstractContextManager[None]:
        """Keep another command that shares this folder from doing the same training."""
        return locked(self.path(name))


def read_result(path: Path) -> Result:
    try:
        stored = dict(json.loads(path.read_bytes()))
        check_format(path, version := stored.pop("format"), FORMAT)
        checksum = stored.pop("checksum", None)
        if (checksum or version > 1) and checksum != digest(stored):
            raise DamagedError("its checksum is wrong")
        return _adapter().validate_python({_KEYS[key]: value for key, value in stored.items()})
    except (ValueError, TypeError, KeyError) as error:
        raise DamagedError("it cannot be read") from error


@cache
def _adapter() -> "TypeAdapter[Result]":
    from pydantic import TypeAdapter

    return TypeAdapter(Result)


def _verify(result: Result, fingerprint: str, examples: int) -> None:
    """These hold for format 1 too, and catch a sound file under another run's name."""
    training = {key: value for key, value in result.identity.items() if key != "scored"}
    recomputed = run_fingerprint(training, result.identity.get("scored", ""), result.seed)
    if not fingerprint == result.fingerprint == recomputed:
        raise DamagedError("it holds another run")
    if len(result.predictions) != examples or not all(map(math.isfinite, result.predictions)):
        raise DamagedError(f"it should have a prediction for each of {examples:,} examples")
    if {len(result.retrieved), len(result.first_retrieved)} - {0, examples}:
        raise DamagedError("it lacks what some examples retrieved")
    splits = {"train", "scored"}
    if set(COSTS) - result.cost.keys() or splits - (
        result.truncated.keys() & result.matched.keys()
    ):
        raise DamagedError("it lacks a cost or a count")
