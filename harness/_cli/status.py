"""The exit status of a command that trains."""

from .._api.pipeline import Outcome
from .._training.signals import Terminated

FAILED, INTERRUPTED, TERMINATED = 1, 130, 143


def exit_status(outcome: Outcome) -> int:
    if outcome.interruption:
        return TERMINATED if isinstance(outcome.interruption, Terminated) else INTERRUPTED
    return FAILED if any(cell.status == "failed" for cell in outcome.leaderboard.cells) else 0
