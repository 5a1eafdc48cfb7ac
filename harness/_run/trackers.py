"""Tells trackers what a run is doing."""

from collections.abc import Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from .._contracts.errors import summarise
from .._contracts.metrics import metric
from .._contracts.reporting import RunEvent
from .._plan.run import Run
from .._plugins.registry import Registry
from .._progress import Progress
from .._results.result import Result


class Trackers:
    """The plugins that implement `harness_run_event`."""

    def __init__(self, registry: Registry, progress: Progress) -> None:
        self._hooks = registry.hook.harness_run_event.get_hookimpls()
        self._progress = progress

    def emit(self, runs: Sequence[Run], **details: Any) -> None:
        for run in runs if self._hooks else ():
            event = RunEvent(
                run=run.fingerprint,
                row=run.cell.row,
                task=run.cell.task_key,
                seed=run.seed,
                settings=asdict(run.schedule),
                out=run.plan.request.out,
                **details,
            )
            for hook in list(self._hooks):
                try:
                    hook.function(*(event for _ in hook.argnames))
                except Exception as error:  # A tracker's fault must not cost the run.
                    self._hooks.remove(hook)
                    self._progress.say(
                        f"warning: the tracker {hook.plugin_name} failed, and gets no more "
                        f"events. {summarise(error)}"
                    )

    def emit_finished(self, run: Run, result: Result) -> None:
        if not self._hooks:
            return
        gold = [example.label for example in run.scored.items if example.label is not None]
        scores = {
            name: fmean(own)
            if (own := result.scores.get(name))
            else metric(name).score(gold, result.predictions)
            for name in run.cell.task.metrics
        }
        defined = {name: score for name, score in scores.items() if score is not None}
        self.emit(
            [run], kind="finished", step=len(result.losses), values={**defined, **result.cost}
        )
