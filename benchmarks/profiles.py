"""Divides the time of any contender's steps on a CPU among the kinds of tensor operation."""

import json
import time
from collections import Counter
from pathlib import Path
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode

from isolation import Loop, Tick

PRODUCTS, OTHER = "Linear layers", "Other"
KINDS = {
    PRODUCTS: ("mm", "addmm"),
    "Attention": ("bmm", "_softmax", "_safe_softmax", "_softmax_backward_data"),
    "Casts and copies": ("_to_copy", "copy_", "_foreach_copy_", "clone", "cat", "stack"),
    "GELU": ("gelu", "gelu_backward"),
    "Optimizer": ("_fused_adamw_", "_foreach_norm", "_foreach_mul_", "linalg_vector_norm"),
    "Embeddings": ("embedding", "embedding_dense_backward"),
    OTHER: (),
}
_KIND_OF = {name: kind for kind, names in KINDS.items() for name in names}


class _Timing(TorchDispatchMode):
    def __init__(self, emulating: bool) -> None:
        super().__init__()
        self.emulating, self.totals = emulating, Counter[str]()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kind, started = _KIND_OF.get(func.overloadpacket.__name__, OTHER), time.perf_counter()
        if kind == PRODUCTS and self.emulating:
            output = func(*(part.float() for part in args), **(kwargs or {})).to(args[-1].dtype)
        else:
            output = func(*args, **(kwargs or {}))
        self.totals[kind] += time.perf_counter() - started
        if kind == PRODUCTS:
            self.totals["flops"] += 2 * args[-2].numel() * args[-1].shape[1]
        return output


def profiled(tick: Tick, out: Path, emulating: bool, loop: Loop, *arguments: Any) -> None:
    """Runs `loop`, and keeps in `out` the mean seconds by kind and the FLOPs of its timed steps.

    With `emulating`, products go through fp32, since a CPU without bf16 takes minutes for them.
    """
    mode, steps = _Timing(emulating), -2

    def record() -> None:
        nonlocal steps
        steps += 1
        if steps > 0:
            out.write_text(json.dumps({key: total / steps for key, total in mode.totals.items()}))
        else:
            mode.totals.clear()  # Loading the model, and then warming up.
        tick()

    with mode:
        loop(record, *arguments)
