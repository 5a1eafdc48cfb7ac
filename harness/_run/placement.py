"""Shares this machine's cores or GPUs among workers, so that their runs fit in memory."""

import os
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import cycle, islice
from statistics import fmean

from .._contracts.stages import Edit
from .._model.files import Outline, outline_of
from .._plan.device import activation_bytes, gpu_token_budget, host_memory
from .._plan.run import Run
from .._plan.weights import PROCESS_BYTES, weight_bytes
from .interruptions import Sharing
from .jobs import Comparison, Job

_FRAGMENTATION = 1.25
_COPIES_WITH_RETRIEVAL = 2.5
"""As in `ok`, which has a second encoder and its own attention layers."""
_CHARACTERS_PER_TOKEN = 3


def runs_that_fit(run: Run, gpu_memory: int, *, pretraining: bool) -> int:
    info = run.model.info
    per_token = activation_bytes(info.layers, info.hidden_size)
    budget = run.plan.request.token_budget or gpu_token_budget(gpu_memory, per_token)
    tokens = min(budget, _stage_tokens(run) if pretraining else _batch_tokens(run))
    copies = _COPIES_WITH_RETRIEVAL if run.cell.method.retrieving else 1
    tensors = copies * weight_bytes(run.plan, run.cell, _outline(run)) + tokens * per_token
    return max(1, int(gpu_memory / (PROCESS_BYTES + _FRAGMENTATION * tensors)))


def _outline(run: Run) -> Outline:
    return run.cell.outline or outline_of(run.cell.model, run.model.config)


def _stage_tokens(run: Run) -> int:
    """An edit states no batch, so it may use the whole token budget."""
    return max(
        sys.maxsize if isinstance(s, Edit) else s.batch_size * s.max_length for s in run.stages
    )


def _batch_tokens(run: Run) -> float:
    examples, schedule = run.splits[0].items[:1000], run.schedule
    length = fmean(len(example.query) for example in examples) / _CHARACTERS_PER_TOKEN
    rows = fmean(len(example.choices) or 1 for example in examples)
    injector = run.cell.method.retrieving
    knowledge = 0.0
    if injector:
        entries = run.knowledge.items[:1000] if run.knowledge else ()
        texts = [entry.text for entry in entries] or [f for e in examples for f in e.facts] or [""]
        each = fmean(map(len, texts)) / _CHARACTERS_PER_TOKEN
        knowledge = injector.max_knowledge * min(each, injector.description_length or each)
    return schedule.batch_size * (rows * min(length, schedule.max_length) + knowledge)


_SMALL_MODEL = 1024
"""Layers × hidden size, up to which a second thread gains less than a second worker does."""
_BYTES_PER_WORKER = 3 << 30


@dataclass(frozen=True)
class Slots:
    """How many runs go at once, and with how many threads and which GPUs."""

    workers: int
    """0 stands for this process."""
    threads: int
    gpus: list[str]
    """Each worker's, if they train on GPUs."""
    gpu_memory: int | None = None
    """Of the smallest GPU, unless the user has said how many runs share them."""

    def room(self, run: Run, *, pretraining: bool) -> int:
        """How many runs like this one may be on a GPU at once."""
        if self.gpu_memory is None:
            return self.workers
        return runs_that_fit(run, self.gpu_memory, pretraining=pretraining)


def share_machine(comparison: Comparison) -> Slots:
    """It ignores how many runs are left, since a run's last bits depend on its threads."""
    import joblib
    import torch

    asked, runs = comparison.plan.request.workers, comparison.first_runs
    # joblib knows of a container's quota, and torch of OMP_NUM_THREADS.
    cores, threads = joblib.cpu_count(only_physical_cores=True), torch.get_num_threads()
    device = comparison.plan.device
    gpus, gpu_memory = (_gpus(), device.memory) if device.kind == "cuda" else ([], 0)
    if (count := device.count) > 1:  # Such a run has its GPUs to itself.
        groups = [",".join(gpus[at : at + count]) for at in range(0, len(gpus) - count + 1, count)]
        workers = min(len(groups) or cores // count, len(groups) if asked is None else asked)
        return Slots(
            workers, max(1, min(threads, cores // (count * max(1, workers)))), groups[:workers]
        )
    if asked is not None:
        workers = min(asked, max(cores, len(gpus)))
    elif gpus:
        fitting = len(gpus) * max(runs_that_fit(r, gpu_memory, pretraining=False) for r in runs)
        # A worker builds its model in the host's memory, beside the file that it reads.
        each = _BYTES_PER_WORKER + 8 * max(_outline(run).parameters for run in runs)
        workers = max(len(gpus), min(fitting, cores, host_memory() // each))
    else:
        room = min(cores, threads, host_memory() // _BYTES_PER_WORKER)
        models = [run.model.info for run in runs]
        small = all(model.layers * model.hidden_size <= _SMALL_MODEL for model in models)
        workers = room if small and room > 1 else 0
    return Slots(
        workers,
        max(1, min(threads, cores // max(1, workers))),
        list(islice(cycle(gpus), workers)),
        gpu_memory if gpus and asked is None else None,
    )


def _gpus() -> list[str]:
    """Their names for CUDA_VISIBLE_DEVICES."""
    import torch

    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else list(map(str, range(count)))


@contextmanager
def threads_per_run(threads: int) -> Iterator[None]:
    """Make this process train as a worker would."""
    import torch

    earlier = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(earlier)


class Placement:
    """Workers are numbers here. A job takes a share of its GPU, and the shares add up to 1."""

    def __init__(self, devices: Sequence[Hashable], room: Callable[[Job], int]) -> None:
        """`devices` has each worker's. `room` says how many jobs like that one fit on a device."""
        self._devices, self._room = devices, room
        self._shares: dict[int, Fraction] = {}
        self._limits: dict[Hashable, int] = {}

    def start(self, ready: Iterable[Job]) -> dict[int, Job]:
        """As many of the jobs as fit now, by worker."""
        started: dict[int, tuple[Job, int]] = {}
        for job in ready:
            idle = [worker for worker in range(len(self._devices)) if not self.is_busy(worker)]
            if not idle:
                break
            worker = min(idle, key=self._load)
            most = len(self.beside(worker)) + 1
            room = min(self._room(job), self._limits.get(job.kind, most), most)
            if self._load(worker) + Fraction(1, room) <= 1:
                self._shares[worker], started[worker] = Fraction(1, room), (job, room)
        return {
            worker: replace(job, sharing=Sharing(self._claim(worker), room))
            for worker, (job, room) in started.items()
        }

    def finish(self, worker: int) -> None:
        del self._shares[worker]

    def is_busy(self, worker: int) -> bool:
        return worker in self._shares

    def make_room(self, job: Job) -> None:
        """After the job found no memory, it and its like get at least twice the share."""
        limit = max(1, min(job.sharing.runs, job.sharing.room) // 2)
        self._limits[job.kind] = min(limit, self._limits.get(job.kind, limit))

    def beside(self, worker: int) -> list[int]:
        """The other workers on its device."""
        own = self._devices[worker]
        return [n for n, device in enumerate(self._devices) if device == own and n != worker]

    def _load(self, worker: int) -> Fraction:
        return Fraction(sum(self._shares.get(n, 0) for n in self.beside(worker)))

    def _claim(self, worker: int) -> int:
        """The number of runs on its device. One that starts alone stays so, as its record says."""
        others = len(self._shares.keys() & self.beside(worker))
        if not others:
            self._shares[worker] = Fraction(1)
        return 1 + others
