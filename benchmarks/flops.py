"""The arithmetic that a step needs, and the rate at which this machine can do it."""

import time
from typing import Any

import torch

from harness._plan.device import Device

from contenders import prepare
from workload import Workload

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def useful_flops(work: Workload) -> float:
    """Per timed step: the linear layers' products, forward and backward, on real tokens alone.

    Attention's own products, a few percent more, are not counted.
    """
    size = work.schedule.batch_size
    model, items = prepare(work, [case for batch in work.batches[1:] for case in batch])
    total = 0

    def count(layer: Any, inputs: Any, _: Any) -> None:
        nonlocal total
        products = 2 + layer.weight.requires_grad
        total += products * 2 * inputs[0].numel() * layer.out_features

    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_hook(count)
    with torch.no_grad():
        for start in range(0, len(items), size):
            model.eval()(items[start : start + size])
    return total / len(work.batches[1:])


def product_rate(device: Device, hidden: int) -> float:
    """FLOP/s of the feed-forward layer's matrix product alone, on a large batch."""
    rows, repeats = 4096 if device.kind == "cpu" else 65536, 20
    left, right, out = (
        torch.randn(shape, dtype=_DTYPES[device.precision], device=device.kind)
        for shape in ((rows, hidden), (hidden, 4 * hidden), (rows, 4 * hidden))
    )
    torch.mm(left, right, out=out)[0, 0].item()  # Reading a value waits for a GPU.
    started = time.perf_counter()
    for _ in range(repeats):
        torch.mm(left, right, out=out)
    out[0, 0].item()
    return repeats * 2 * rows * hidden * 4 * hidden / (time.perf_counter() - started)
