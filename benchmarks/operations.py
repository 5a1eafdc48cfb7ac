"""Counts the tensor operations of a training step, as a stand-in for a GPU's kernel launches."""

import sys
from collections import Counter
from contextlib import ExitStack
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from harness._contracts.nn import rows
from harness._model import bert

import contenders
from workload import Workload

_ALLOCATING = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")


class Count(NamedTuple):
    launching: int
    """Those that compute or copy. A view or an allocation launches no kernel."""
    dispatched: int


class _Counting(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.counts = Counter[Any]()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.counts[func] += 1
        return func(*args, **(kwargs or {}))


def count(work: Workload) -> Count:
    """Per step in bf16, with the CPU made to take the GPU's branches. Call it in a new process.

    The model must have no attention dropout: a GPU's kernel does that in the same call, and a
    CPU's cannot.
    """
    rows._LENGTH_STEP["cpu"] = rows._LENGTH_STEP["cuda"]
    mode, ticks = _Counting(), iter(range(sys.maxsize))
    with ExitStack() as stack:
        for module in (bert, torch.nn.functional):
            stack.enter_context(mock.patch.object(module, "dropout", _fused_dropout))

        def tick() -> None:
            if next(ticks) == 1:  # The first step also makes the optimizer's state.
                stack.enter_context(mode)

        contenders.product(tick, work, "bf16")
    launching = sum(
        times
        for operation, times in mode.counts.items()
        if operation.namespace == "aten"
        and not operation.is_view
        and operation.overloadpacket.__name__ not in (*_ALLOCATING, "_unsafe_view")
    )
    timed = len(work.batches) - 1
    return Count(round(launching / timed), round(mode.counts.total() / timed))


def _fused_dropout(values: torch.Tensor, rate: float, *_: object) -> torch.Tensor:
    return torch.native_dropout(values, rate, True)[0] if rate else values
