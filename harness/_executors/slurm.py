"""Runs on a Slurm cluster, as job arrays through submitit.

An array's units are written down under its name before it is submitted. So `squeue` tells what is
under way, whenever the command was stopped, and without accounting.
"""

import json
import subprocess
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import submitit

from .._disk import making, write_text
from .._errors import HarnessError, summarise
from .._runs.comparison import Comparison
from .._runs.units import Unit
from .briefing import Briefed, Briefing

_ARRAY_MOST = 1000
"""Slurm's default MaxArraySize allows no more."""
_FIRST_PAUSE, _LONGEST_PAUSE = 2, 30
_QUEUE_TRIES = 5


def run_on_slurm(comparison: Comparison) -> None:
    folder = (comparison.plan.request.out / "slurm").resolve()
    with making(folder / "submission"):  # Two commands must not both find a run missing.
        jobs = _queued(folder)
        # Looked at after the queue, so that a job which ends in between is not missed by both.
        units = [
            u for u in (*comparison.stages, *comparison.trainings) if not comparison.is_done(u)
        ]
        if waiting := sum(unit.key in jobs for unit in units):
            comparison.progress.say(f"{waiting} of the jobs are in Slurm's queue already.")
        keys = {unit.key for unit in units}
        arrays: dict[tuple[bool, str | None], list[Unit]] = {}
        for unit in units:
            if unit.key not in jobs:
                after = unit.after if unit.after in keys else None
                arrays.setdefault((unit.seed is None, after), []).append(unit)
        for (_, after), array in arrays.items():
            for start in range(0, len(array), _ARRAY_MOST):
                part = array[start : start + _ARRAY_MOST]
                jobs |= _submit(comparison, folder, part, after and jobs[after])
    try:
        _follow(comparison, folder, units, jobs)
    except KeyboardInterrupt:
        comparison.progress.say("\nThe jobs go on in Slurm. `scancel` ends them.")
        raise


class _Job:
    def checkpoint(self, *arguments: object) -> submitit.helpers.DelayedSubmission:
        """What submitit queues again after a time limit or pre-emption."""
        return submitit.helpers.DelayedSubmission(self, *arguments)

    def __call__(self, briefing: Briefing, unit: Unit, outcome: Path) -> None:
        failures = Briefed(briefing).perform(unit)
        write_text(outcome, json.dumps(failures))
        if failures:
            raise SystemExit(1)  # Slurm then cancels the jobs that depend on this one.


def _submit(
    comparison: Comparison, folder: Path, units: Sequence[Unit], after: str | None
) -> dict[str, str]:
    request, name = comparison.plan.request, f"harness-{uuid.uuid4().hex[:12]}"
    write_text(folder / f"{name}.json", json.dumps([unit.key for unit in units]))
    outcomes = [folder / "outcomes" / f"{unit.key}.json" for unit in units]
    for outcome in outcomes:
        outcome.unlink(missing_ok=True)
    dependency = {"dependency": f"afterok:{after}", "kill-on-invalid-dep": "yes"} if after else {}
    briefing = Briefing.of(comparison.plan, request.cpus or 1)
    options = {
        "job_name": name,
        "partition": request.partition,
        "time": request.time or 60,
        "mem": request.memory,
        "cpus_per_task": briefing.threads,
        "setup": [f"export {key}={value}" for key, value in briefing.environment.items()],
        "gres": "gpu:1" if comparison.plan.device.kind == "cuda" else None,
        "array_parallelism": request.workers or len(units),
        "stderr_to_stdout": True,
        "additional_parameters": dependency,
    }
    executor = submitit.SlurmExecutor(folder / "logs", max_num_timeout=20)
    executor.update_parameters(**{key: value for key, value in options.items() if value})
    try:
        jobs = executor.map_array(_Job(), [briefing] * len(units), units, outcomes)
    except submitit.core.utils.FailedJobError as error:
        raise HarnessError(
            f"Slurm refused the jobs: {' '.join(str(error).split())}. "
            "Check --partition, --gpus, --cpus, --time and --memory."
        ) from error
    comparison.progress.say(f"Submitted {len(jobs)} as job {jobs[0].job_id.partition('_')[0]}.")
    return {unit.key: job.job_id for unit, job in zip(units, jobs, strict=True)}


def _queued(folder: Path) -> dict[str, str]:
    """The job that has each unit of this folder, for as long as it waits or runs."""
    jobs = {}
    for line in _squeue().splitlines():
        job, _, name = line.partition(" ")
        if name.startswith("harness-") and (ledger := folder / f"{name}.json").is_file():
            # submitit sends a single job as it is, and not as an array.
            jobs[json.loads(ledger.read_bytes())[int(job.partition("_")[2] or 0)]] = job
    return jobs


def _squeue() -> str:
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i %j"]
    for attempt in range(_QUEUE_TRIES):
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode == 0:
            return done.stdout
        time.sleep(_FIRST_PAUSE * attempt)
    raise HarnessError(
        f"squeue does not answer ({summarise(OSError(done.stderr))}). Any jobs go on; run the same "
        "command again when it does."
    )


def _follow(comparison: Comparison, folder: Path, units: list[Unit], jobs: dict[str, str]) -> None:
    gone, pause = set[str](), float(_FIRST_PAUSE)
    while units:
        time.sleep(pause)
        pause, queued = min(_LONGEST_PAUSE, 1.1 * pause), _queued(folder)
        for unit in [unit for unit in units if unit.key not in queued]:
            # A shared file system may show a job's files a little after it has left the queue.
            if _collect(comparison, folder, unit, jobs[unit.key], give_up=unit.key in gone):
                units.remove(unit)
            gone.add(unit.key)


def _collect(comparison: Comparison, folder: Path, unit: Unit, job: str, *, give_up: bool) -> bool:
    """Whether the outcome of a job that has left the queue is now known."""
    if comparison.is_done(unit):
        comparison.progress.say(f"{unit.title}: done as job {job}")
        return True
    failures = {}
    with suppress(FileNotFoundError):
        failures = json.loads((folder / "outcomes" / f"{unit.key}.json").read_bytes())
    if not (failures or give_up):
        return False
    if not comparison.is_blocked(unit):
        comparison.failures |= failures or unit.failing(
            "Its Slurm job ended with no result: cancelled, killed or lost. The same command "
            "submits it again."
        )
    comparison.progress.say(f"{unit.title} failed as job {job}. Any log is in {folder / 'logs'}.")
    return True
