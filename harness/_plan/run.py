"""The run, which is the unit that is trained, stored and reused."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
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
    repeat: int
    """Which of `--seeds` it belongs to. It seeds the stages, which tasks and folds can share."""
    identity: Mapping[str, Any]
    """Everything but the seed that affects the trained model. `fingerprint.py` makes it."""

    @property
    def seed(self) -> int:
        """No two folds start from the same head, so the luck of a seed averages out over them."""
        fold = self.data.fold
        return self.repeat * fold.count + fold.number if fold else self.repeat

    @cached_property
    def stage_fingerprints(self) -> list[str]:
        """The names under which the weights after each stage are cached."""
        return [digest([recipe, self.repeat]) for recipe in self.data.weight_fingerprints[1:]]

    @property
    def trains_nothing(self) -> bool:
        """Whether it may turn out to have nothing random in it, which its result will say."""
        return not (
            self.schedule.epochs or self.data.stages or self.cell.method.control == "random"
        )

    @cached_property
    def first(self) -> "Run | None":
        """The first seed's run, if that may turn out to stand for this one."""
        return replace(self, repeat=0) if self.repeat and self.trains_nothing else None

    @cached_property
    def fingerprint(self) -> str:
        """The name under which the run's result is stored."""
        return run_fingerprint(self.identity, self.data.scored.digest, self.seed)

    @cached_property
    def training_key(self) -> str:
        """Runs with the same key train the same model, and differ only in what they score."""
        return f"{digest(self.identity)}-{self.seed}"
