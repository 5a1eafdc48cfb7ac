"""Finished runs, one JSON file each, named by fingerprint."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from .._disk import making, write_text
from .._errors import check_format
from .._progress import Progress

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Result:
    fingerprint: str
    row: str
    task: str
    seed: int
    identity: Mapping[str, Any]
    predictions: Sequence[float]
    losses: Sequence[float]
    cost: Mapping[str, float]
    max_length: int
    """The schedule's, or the model's own limit if that is lower."""
    cut: Mapping[str, int]
    """How many examples of each split were too long."""
    matched: Mapping[str, float]
    """The share of each split's examples that had a description."""
    drift: Sequence[Mapping[str, float]]
    """Per layer and weight matrix, the L1 distance from the pretrained model."""
    stages: Sequence[Mapping[str, Any]]
    environment: Mapping[str, Any]
    selecting: Sequence[float | None] = ()
    """The score on the selecting examples after each epoch. The predictions are of the best."""
    retrieved: Sequence[Sequence[int]] = ()
    """For each scored example, the first few entries that it was given."""


class Store:
    def __init__(self, out: Path, progress: Progress) -> None:
        self._folder = out / "runs"
        self._progress = progress

    def _path(self, fingerprint: str) -> Path:
        return self._folder / f"{fingerprint}.json"

    def load(self, fingerprint: str) -> Result | None:
        path = self._path(fingerprint)
        if not path.is_file():
            return None
        try:
            stored = dict(json.loads(path.read_bytes()))
            check_format(path, stored.pop("format"), FORMAT)
            return Result(**stored)
        except (ValueError, TypeError, KeyError):
            self._progress.say(f"{path} is damaged, so that run counts as not done.")
            return None

    def save(self, result: Result) -> None:
        text = json.dumps({"format": FORMAT, **asdict(result)}, allow_nan=False)
        write_text(self._path(result.fingerprint), text)

    def claim(self, fingerprint: str) -> AbstractContextManager[None]:
        return making(self._path(fingerprint))
