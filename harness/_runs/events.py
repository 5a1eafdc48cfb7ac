"""Tells trackers what a run is doing."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from .._contracts.events import RunEvent
from .._errors import summarise
from .._plugins.registry import Registry
from .._progress import Progress
from .job import Job


class Events:
    def __init__(self, registry: Registry, progress: Progress) -> None:
        self._trackers = registry.hook.harness_run_event.get_hookimpls()
        self._progress = progress

    @property
    def are_heard(self) -> bool:
        return bool(self._trackers)

    def emit(self, jobs: Sequence[Job], seed: int, **details: Any) -> None:
        for job in jobs if self.are_heard else ():
            event = RunEvent(
                run=job.fingerprint(seed),
                row=job.cell.row,
                task=job.cell.protocol.key,
                seed=seed,
                settings=asdict(job.schedule),
                out=job.plan.request.out,
                **details,
            )
            for tracker in list(self._trackers):
                try:
                    tracker.function(*(event for _ in tracker.argnames))
                except Exception as error:  # A tracker's fault must not cost the run.
                    self._trackers.remove(tracker)
                    self._progress.say(
                        f"warning: the tracker {tracker.plugin_name} failed, and will hear no "
                        f"more. {summarise(error)}"
                    )
