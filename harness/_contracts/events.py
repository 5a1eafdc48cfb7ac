"""What a tracker hears of a run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class RunEvent:
    """What `harness_run_event` is told: a run has started, taken a step, finished or failed."""

    kind: Literal["started", "step", "finished", "failed"]
    run: str
    """The run's fingerprint."""
    row: str
    task: str
    seed: int
    settings: Mapping[str, Any]
    out: Path
    step: int = 0
    """From 1, for a `step`; the last one, for `finished`."""
    values: Mapping[str, float] = field(default_factory=dict)
    """A step's `loss`; a finished run's defined metrics and its cost."""
    reason: str | None = None
    """Why it failed."""
