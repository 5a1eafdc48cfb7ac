"""The run, which is the unit that is trained, stored and reused."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .._contracts.hashing import digest, run_fingerprint
from .._training.schedule import Schedule
from .data import RunData
from .plan import Plan, PlannedCell


@dataclass(frozen=True, kw_only=True)
class Run:
    """One method on one task, with one model, one set of hyper-parameters and one seed."""

    plan: Plan
    cell: PlannedCell
    data: RunData
    schedule: Schedule
    seed: int
    identity: Mapping[str, Any]
    """Everything but the seed that affects the trained model. `fingerprint.py` makes it."""

    @cached_property
    def fingerprint(self) -> str:
        """The name under which the run's result is stored."""
        return run_fingerprint(self.identity, self.data.scored.digest, self.seed)

    @cached_property
    def training_key(self) -> str:
        """Runs with the same key train the same model, and differ only in what they score."""
        return f"{digest(self.identity)}-{self.seed}"
