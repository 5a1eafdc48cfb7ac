"""AdamW with its warm-up and decay, gradient clipping and, for fp16, loss scaling."""

import math
from collections.abc import Callable

import torch
from torch import nn

from .._contracts.errors import HarnessError
from .._contracts.nn.encoder import Encoder
from .._plan.device import Device
from .._plan.presets import Schedule
from .team import Team


class Optimizer:
    def __init__(
        self, model: nn.Module, schedule: Schedule, steps: int, device: Device, team: Team = Team()
    ) -> None:
        self.team = team
        self._parameters = [weight for weight in model.parameters() if weight.requires_grad]
        self._schedule, self._rate = schedule, _warmup_and_decay(steps, schedule.warmup)
        if not self._parameters:
            raise HarnessError(
                "The injector has frozen every parameter, so its stage has nothing to train. "
                "Unfreeze some of them in enter_stage()."
            )
        for weight in self._parameters:
            # Half precision would round most updates away. Frozen weights stay as they are.
            if weight.dtype != torch.float32:
                weight.data = weight.data.float()
        factors = _rate_factors(model)
        members: dict[tuple[float, bool], list[nn.Parameter]] = {(1, True): [], (1, False): []}
        for weight in self._parameters:
            # Matrices decay, and biases and norms do not.
            members.setdefault((factors.get(weight, 1), weight.ndim > 1), []).append(weight)
        groups = [
            {"params": alike, "weight_decay": schedule.weight_decay * decays, "factor": factor}
            for (factor, decays), weights in members.items()
            for alike in _by_type(weights)
        ]
        self.adamw = torch.optim.AdamW(groups, fused=True)
        self.scaler = torch.amp.GradScaler(device.kind, enabled=device.precision == "fp16")

    def update(self, step: int) -> bool:
        """Apply the gradient that has accumulated, and clear it. Steps count from 0.

        False if it had overflowed in fp16. Nothing has then changed but the loss scale.
        """
        for group in self.adamw.param_groups:
            group["lr"] = self._schedule.learning_rate * self._rate(step) * group["factor"]
        self.scaler.unscale_(self.adamw)
        self.team.average(self._parameters)
        kinds = _by_type(self._parameters)
        gradients = ([weight.grad for weight in own if weight.grad is not None] for own in kinds)
        norms = [self.team.gathered(nn.utils.get_total_norm(own)) for own in gradients]
        norm = norms[0] if len(norms) == 1 else torch.hypot(*norms)
        for own in kinds:
            nn.utils.clip_grads_with_norm_(own, self._schedule.max_gradient_norm, norm)
        scale = self.scaler.get_scale()
        self.scaler.step(self.adamw)
        self.scaler.update()
        self.adamw.zero_grad()
        return self.scaler.get_scale() >= scale


def _by_type(weights: list[nn.Parameter]) -> list[list[nn.Parameter]]:
    """No operation takes sharded tensors beside whole ones."""
    sharded = [weight for weight in weights if hasattr(weight, "placements")]
    whole = [weight for weight in weights if not hasattr(weight, "placements")]
    return [whole, sharded] if whole and sharded else [weights]


def _rate_factors(model: nn.Module) -> dict[nn.Parameter, float]:
    encoder = next((module for module in model.modules() if isinstance(module, Encoder)), None)
    factors: dict[nn.Parameter, float] = {}
    for part, factor in encoder.rate_factors().items() if encoder else ():
        if not 0 < factor < math.inf:
            raise HarnessError(
                f"rate_factors() gave {factor}. Give a number above 0, or freeze that part with "
                "requires_grad_(False)."
            )
        factors |= dict.fromkeys(
            part.parameters() if isinstance(part, nn.Module) else [part], factor
        )
    return factors


def _warmup_and_decay(steps: int, warmup: float) -> Callable[[int], float]:
    # Never all of the steps, or a run of one step would learn nothing.
    rising = min(math.ceil(warmup * steps), steps - 1)
    return lambda step: step / rising if step < rising else (steps - step) / (steps - rising)
