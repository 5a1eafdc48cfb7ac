"""Whether a run is done, and how a failure is recorded. This needs no model."""

import re

from .._contracts.errors import summarise
from .._plan.run import Run
from .._store.models import kept_folder
from .._store.results import ResultStore

Failures = dict[str, str]
"""Why runs or pretraining stages failed, by their fingerprints."""


def is_done(run: Run, store: ResultStore) -> bool:
    request = run.plan.request
    if run.first and (first := store.load(run.first.fingerprint)) and first.deterministic:
        return True
    if request.keep_models and not kept_folder(request.out, run.fingerprint):
        return False
    return store.load(run.fingerprint, len(run.data.scored.items)) is not None


def failure_reason(error: Exception) -> str:
    """A leaderboard gets published, so a path in the message keeps only its last part."""
    return re.sub(r"(?<![\w:/.])(?:[A-Za-z]:)?(?:[/\\][^\s/\\'\"]+)+[/\\]", "", summarise(error))
