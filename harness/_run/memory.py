"""Measures the memory that a run needs, and tunes the allocators for it."""

import ctypes
import gc
import logging
import os
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil
import torch

from .._plan.device import Device

_SECONDS_BETWEEN_READINGS = 0.02
# Enough for each layer of a pass to reuse those of the one before.
_KERNELS_OF_A_LAYER = 64
_GLIBC = platform.libc_ver()[0] == "glibc"


def prepare_process(device: Device, *, quantises: bool = False) -> None:
    """Change the process-wide settings that suit batches of ever-changing shapes."""
    # peft imports bitsandbytes, which would tell any LoRA's user to trust an optional kernel.
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    if device.kind == "cuda":
        # cuDNN's attention builds a new plan for every shape.
        torch.backends.cuda.enable_cudnn_sdp(False)
    else:
        if not quantises:  # Its large scratch blocks would pile up, to more than the weights.
            keep_freed_memory()
        # Kernels for matrix products are slow to build, and only MKL's fp32 needs none.
        if torch.backends.mkl.is_available():
            limit_kernels(0 if device.precision == "fp32" else _KERNELS_OF_A_LAYER)


def keep_freed_memory() -> None:
    """glibc would hand large blocks back, and fault them in again on every step."""
    if _GLIBC:
        # Huge pages make the faults that remain cheaper. torch reads this at its first tensor.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        trim_threshold, mmap_max = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, (1 << 31) - 1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)


def limit_kernels(count: int) -> None:
    """oneDNN would keep a kernel for every batch's shape. Strewn over the heap, they split its
    free blocks, so that each run in a process would need more memory than the one before."""
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", str(count))
    # torch has a second cache in front of oneDNN's, which must hold at least one.
    os.environ.setdefault("LRU_CACHE_CAPACITY", "1")


def release_gpu_memory() -> None:
    """torch would keep a finished run's memory, which other workers on the GPU may need."""
    gc.collect()
    torch.cuda.empty_cache()


@contextmanager
def peak_memory(device: str) -> Iterator[Callable[[], int]]:
    """Yield a function for the most bytes held so far: by tensors on a GPU, else by the process."""
    # What an earlier run left behind must not count against this one.
    gc.collect()
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        yield torch.cuda.max_memory_allocated
        return
    if _GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
    process, over = psutil.Process(), threading.Event()
    peak = 0

    def read() -> int:
        nonlocal peak
        resident = int(process.memory_info().rss)
        peak = max(peak, resident)
        return peak

    def watch() -> None:
        while not over.wait(_SECONDS_BETWEEN_READINGS):
            read()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield read
    finally:
        over.set()
