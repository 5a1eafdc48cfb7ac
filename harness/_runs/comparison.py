"""Does the runs that the store lacks, one after another."""

import re
import traceback
from collections.abc import Sequence
from pathlib import Path

from .._disk import cache_dir, require_writable, write_text
from .._errors import HarnessError, summarise
from .._leaderboard.board import Leaderboard
from .._progress import Progress
from .job import Job
from .plan import Plan
from .scoring import build_leaderboard
from .store import Store


class Comparison:
    def __init__(self, plan: Plan, jobs: Sequence[Job], out: Path, progress: Progress) -> None:
        self._plan, self._jobs, self._out, self._progress = plan, jobs, out, progress
        self._store = Store(out, progress)
        self._failures: dict[str, str] = {}
        runs = [(job, seed) for job in jobs if not job.unsupported for seed in plan.seeds]
        self.pending = [run for run in runs if not self._store.load(run[0].fingerprint(run[1]))]
        self.stored = len(runs) - len(self.pending)

    def check(self) -> None:
        """Raise for whatever would fail every run, before any of them starts."""
        require_writable(self._out, "Choose another --out.")
        if not self.pending:
            return
        require_writable(cache_dir(), "Set HARNESS_CACHE to another folder.")
        from .runner import Runner

        self._runner = Runner(self._plan, self._progress)
        for model, checkpoint in {
            job.cell.model: job.checkpoint for job, _ in self.pending
        }.items():
            try:
                self._runner.load(checkpoint)
            except Exception as error:
                raise HarnessError(f"Cannot use the model {model}. {summarise(error)}") from error

    def run(self) -> None:
        """Call `check` first. A run that fails is recorded, and the others go on."""
        for number, (job, seed) in enumerate(self.pending, start=1):
            fingerprint, cell = job.fingerprint(seed), job.cell
            place = f"[{number}/{len(self.pending)}]"
            title = f"{place} {cell.method.label}, {cell.task.title}, seed {seed}"
            log = self._out / "runs" / f"{fingerprint}.log"
            try:
                with self._store.claim(fingerprint):
                    # Another command may have done it while this one waited.
                    if not self._store.load(fingerprint):
                        self._store.save(self._runner.run(job, seed, title))
                log.unlink(missing_ok=True)
            except Exception as error:
                self._failures[fingerprint] = _without_paths(summarise(error))
                self._progress.say(f"{title} failed. {summarise(error)} (traceback: {log})")
                write_text(log, traceback.format_exc())

    def leaderboard(self) -> Leaderboard:
        return build_leaderboard(self._plan, self._jobs, self._store, self._failures)


def _without_paths(message: str) -> str:
    """A leaderboard gets published, so a path in it keeps only its last part."""
    return re.sub(r"(?<![\w:/.])(?:[A-Za-z]:)?(?:[/\\][^\s/\\'\"]+)+[/\\]", "", message)
