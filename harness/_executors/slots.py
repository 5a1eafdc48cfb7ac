"""Shares this machine's GPUs or cores among workers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice

from .._plan.comparison import Comparison
from .._plan.run import Run
from .footprint import parameters, runs_that_fit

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
    import psutil
    import torch

    asked, runs = comparison.plan.request.workers, comparison.first_runs
    # joblib knows of a container's quota, and torch of OMP_NUM_THREADS.
    cores, threads = joblib.cpu_count(only_physical_cores=True), torch.get_num_threads()
    host_memory = psutil.virtual_memory().total
    gpus, gpu_memory = _gpus() if comparison.plan.device.kind == "cuda" else ([], 0)
    if asked is not None:
        workers = min(asked, max(cores, len(gpus)))
    elif gpus:
        fitting = len(gpus) * max(runs_that_fit(r, gpu_memory, pretraining=False) for r in runs)
        # A worker builds its model in the host's memory, beside the file that it reads.
        each = _BYTES_PER_WORKER + 8 * max(parameters(run.data.model) for run in runs)
        workers = max(len(gpus), min(fitting, cores, host_memory // each))
    else:
        room = min(cores, threads, host_memory // _BYTES_PER_WORKER)
        models = [run.data.model.info for run in runs]
        small = all(model.layers * model.hidden_size <= _SMALL_MODEL for model in models)
        workers = room if small and room > 1 else 0
    return Slots(
        workers,
        max(1, min(threads, cores // max(1, workers))),
        list(islice(cycle(gpus), workers)),
        gpu_memory if gpus and asked is None else None,
    )


def _gpus() -> tuple[list[str], int]:
    """Their names for CUDA_VISIBLE_DEVICES, and the least memory that one has."""
    import torch

    numbers, visible = range(torch.cuda.device_count()), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[: len(numbers)] if visible else list(map(str, numbers))
    # Not the free memory, since asking for that would give this process a context on each GPU.
    return names, min(torch.cuda.get_device_properties(n).total_memory for n in numbers)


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
