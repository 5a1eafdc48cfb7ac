"""Dropout whose masks are cheap on a CPU, where drawing them can cost more than the layer."""

import torch
from torch import Tensor, nn

_LEVELS = 1 << 16


def dropout(values: Tensor, rate: float) -> Tensor:
    if rate == 0:
        return values
    if values.device.type != "cpu":
        return nn.functional.dropout(values, rate)
    # One 64-bit draw decides four values.
    draws = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(1 << 63), None)
    levels = draws.view(torch.int16)[: values.numel()].view(values.shape)
    dropped = round(rate * _LEVELS)
    keep = torch.ge(levels, dropped - _LEVELS // 2, out=torch.empty_like(levels))
    return values * keep.to(values.dtype).mul_(_LEVELS / (_LEVELS - dropped))


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.rate if self.training else 0)
