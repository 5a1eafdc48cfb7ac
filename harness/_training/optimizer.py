"""AdamW with its warm-up and decay, gradient clipping and, for fp16, loss scaling."""

import math
from collections.abc import Callable

import torch
from torch import nn

from .device import Device
from .schedule import Schedule


class Optimizer:
    def __init__(self, model: nn.Module, schedule: Schedule, steps: int, device: Device) -> None:
        self._parameters = [weight for weight in model.parameters() if weight.requires_grad]
        self._schedule, self._rate = schedule, _warmup_and_decay(steps, schedule.warmup)
        matrices = [weight for weight in self._parameters if weight.ndim > 1]
        biases_and_norms = [weight for weight in self._parameters if weight.ndim <= 1]
        groups = [
            {"params": matrices, "weight_decay": schedule.weight_decay},
            {"params": biases_and_norms, "weight_decay": 0.0},
        ]
        # Fused, it skips an overflowed fp16 step on the device, without the host waiting to see.
        self.adamw = torch.optim.AdamW(groups, fused=True)
        self.scaler = torch.amp.GradScaler(device.kind, enabled=device.precision == "fp16")

    def update(self, step: int) -> None:
        """Apply the gradient that has accumulated, and clear it. Steps count from 0."""
        for group in self.adamw.param_groups:
            group["lr"] = self._schedule.learning_rate * self._rate(step)
        self.scaler.unscale_(self.adamw)
        nn.utils.clip_grad_norm_(self._parameters, self._schedule.max_gradient_norm, foreach=True)
        self.scaler.step(self.adamw)
        self.scaler.update()
        self.adamw.zero_grad()


def _warmup_and_decay(steps: int, warmup: float) -> Callable[[int], float]:
    # Never all of the steps, or a run of one step would learn nothing.
    rising = min(math.ceil(warmup * steps), steps - 1)
    return lambda step: step / rising if step < rising else (steps - step) / (steps - rising)
