"""Runs on a Slurm cluster, as job arrays through submitit.

An array's jobs are written down under its name before it is submitted. So `squeue` tells what is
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

from .._contracts.errors import HarnessError, summarise
from .._storage import locked, write_text
from .jobs import Comparison, Job
from .worker import Worker, WorkerConfig

_ARRAY_MOST = 1000
"""Slurm's default MaxArraySize allows no more."""
_FIRST_PAUSE, _LONGEST_PAUSE = 2, 30
_QUEUE_TRIES = 5


def run_on_slurm(comparison: Comparison) -> None:
    folder = (comparison.plan.request.out / "slurm").resolve()
    with locked(folder / "submission"):  # Two commands must not both find a run missing.
        slurm_ids = _queued(folder)
        # Looked at after the queue, so that a job which ends in between is not missed by both.
        jobs = [job for job in comparison.jobs if not comparison.is_done(job)]
        if waiting := sum(job.key in slurm_ids for job in jobs):
            comparison.progress.say(f"{waiting} of the jobs are in Slurm's queue already.")
        keys = {job.key for job in jobs}
        arrays: dict[tuple[bool, str | None], list[Job]] = {}
        for job in jobs:
            if job.key not in slurm_ids:
                after = job.after if job.after in keys else None
                arrays.setdefault((job.is_pretraining, after), []).append(job)
        for (_, after), array in arrays.items():
            for start in range(0, len(array), _ARRAY_MOST):
                part = array[start : start + _ARRAY_MOST]
                slurm_ids |= _submit(comparison, folder, part, after and slurm_ids[after])
    try:
        _follow(comparison, folder, jobs, slurm_ids)
    except KeyboardInterrupt:
        comparison.progress.say("\nThe jobs go on in Slurm. `scancel` ends them.")
        raise


class _SlurmJob:
    def checkpoint(self, *arguments: object) -> submitit.helpers.DelayedSubmission:
        """What submitit queues again after a time limit or pre-emption."""
        return submitit.helpers.DelayedSubmission(self, *arguments)

    def __call__(self, config: WorkerConfig, job: Job, outcome: Path) -> None:
        failures = Worker(config).execute(job)
        write_text(outcome, json.dumps(failures))
        if failures:
            raise SystemExit(1)  # Slurm then cancels the jobs that depend on this one.


def _submit(
    comparison: Comparison, folder: Path, jobs: Sequence[Job], after: str | None
) -> dict[str, str]:
    request, name = comparison.plan.request, f"harness-{uuid.uuid4().hex[:12]}"
    write_text(folder / f"{name}.json", json.dumps([job.key for job in jobs]))
    outcomes = [folder / "outcomes" / f"{job.key}.json" for job in jobs]
    for outcome in outcomes:
        outcome.unlink(missing_ok=True)
    dependency = {"dependency": f"afterok:{after}", "kill-on-invalid-dep": "yes"} if after else {}
    cores = request.cpus or comparison.plan.device.count
    config = WorkerConfig.of(comparison.plan, max(1, cores // comparison.plan.device.count))
    options = {
        "job_name": name,
        "partition": request.partition,
        "time": request.time or 60,
        "mem": request.memory,
        "cpus_per_task": cores,
        # On Slurm 22.05 and 23.02, srun does not inherit this from sbatch.
        "srun_args": [f"--cpus-per-task={cores}"],
        "setup": [f"export {key}={value}" for key, value in config.environment.items()],
        "gres": f"gpu:{comparison.plan.device.count}"
        if comparison.plan.device.kind == "cuda"
        else None,
        "array_parallelism": request.workers or len(jobs),
        "stderr_to_stdout": True,
        "additional_parameters": dependency,
    }
    executor = submitit.SlurmExecutor(folder / "logs", max_num_timeout=20)
    executor.update_parameters(**{key: value for key, value in options.items() if value})
    try:
        submitted = executor.map_array(_SlurmJob(), [config] * len(jobs), jobs, outcomes)
    except submitit.core.utils.FailedJobError as error:
        raise HarnessError(
            f"Slurm refused the jobs: {' '.join(str(error).split())}. "
            "Check --partition, --gpus, --cpus, --time and --memory."
        ) from error
    comparison.progress.say(
        f"Submitted {len(submitted)} as job {submitted[0].job_id.partition('_')[0]}."
    )
    return {job.key: task.job_id for job, task in zip(jobs, submitted, strict=True)}


def _queued(folder: Path) -> dict[str, str]:
    """Slurm's id for each job of this folder, for as long as it waits or runs."""
    slurm_ids = {}
    for line in _squeue().splitlines():
        slurm_id, _, name = line.partition(" ")
        if name.startswith("harness-") and (ledger := folder / f"{name}.json").is_file():
            # submitit sends a single job as it is, and not as an array.
            slurm_ids[json.loads(ledger.read_bytes())[int(slurm_id.partition("_")[2] or 0)]] = (
                slurm_id
            )
    return slurm_ids


def _squeue() -> str:
    command = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i %j"]
    for attempt in range(_QUEUE_TRIES):
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
        if done.returncode == 0:
            return done.stdout
        time.sleep(_FIRST_PAUSE * attempt)
    raise HarnessError(
        f"squeue does not answer ({summarise(OSError(done.stderr))}). Any jobs go on; run the same "
        "command again when it does."
    )


def _follow(
    comparison: Comparison, folder: Path, jobs: list[Job], slurm_ids: dict[str, str]
) -> None:
    gone, pause = set[str](), float(_FIRST_PAUSE)
    while jobs:
        time.sleep(pause)
        pause, queued = min(_LONGEST_PAUSE, 1.1 * pause), _queued(folder)
        for job in [job for job in jobs if job.key not in queued]:
            # A shared file system may show a job's files a little after it has left the queue.
            if _collect(comparison, folder, job, slurm_ids[job.key], give_up=job.key in gone):
                jobs.remove(job)
            gone.add(job.key)


def _collect(
    comparison: Comparison, folder: Path, job: Job, slurm_id: str, *, give_up: bool
) -> bool:
    """Whether the outcome of a job that has left the queue is now known."""
    if comparison.is_done(job):
        comparison.progress.say(f"{job.title}: done as job {slurm_id}")
        return True
    failures = {}
    with suppress(FileNotFoundError):
        failures = json.loads((folder / "outcomes" / f"{job.key}.json").read_bytes())
    if not (failures or give_up):
        return False
    if not comparison.fail_if_blocked(job):
        comparison.failures |= failures or job.failing(
            "Its Slurm job ended with no result: cancelled, killed or lost. The same command "
            "submits it again."
        )
    comparison.progress.say(
        f"{job.title} failed as job {slurm_id}. Any log is in {folder / 'logs'}."
    )
    return True
