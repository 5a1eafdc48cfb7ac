"""Shares this machine's GPUs or cores among workers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .._plan.comparison import Comparison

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


def share_machine(comparison: Comparison) -> Slots:
    """It ignores how many runs are left, since a run's last bits depend on its threads."""
    import joblib
    import psutil
    import torch

    plan, asked = comparison.plan, comparison.plan.request.workers
    # joblib knows of a container's quota, and torch of OMP_NUM_THREADS.
    cores, threads = joblib.cpu_count(only_physical_cores=True), torch.get_num_threads()
    gpus: list[str] = []
    if plan.device.kind == "cuda":
        count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",")[:count] if visible else list(map(str, range(count)))
    most = len(gpus) or cores
    if asked is None:
        room = min(cores, threads, psutil.virtual_memory().total // _BYTES_PER_WORKER)
        models = [run.data.model.info for run in comparison.first_runs]
        small = all(model.layers * model.hidden_size <= _SMALL_MODEL for model in models)
        asked = len(gpus) or (room if small and room > 1 else 0)
    workers = min(asked, most)
    return Slots(workers, max(1, min(threads, cores // max(1, workers))), gpus)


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
