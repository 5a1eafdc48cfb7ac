"""Dropout whose masks are cheap on a CPU, where drawing them can cost more than the layer."""

import math

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = 1 << 16


def cheap_mask(shape: tuple[int, ...], rate: float, dtype: torch.dtype) -> Tensor:
    """Zero with probability `rate`, and otherwise what makes the mean 1."""
    count, dropped = math.prod(shape), round(rate * _LEVELS)
    # NumPy draws several times faster. torch seeds it, so that torch's state replays a mask.
    source = np.random.SFC64(int(torch.randint(1 << 62, ())))
    # One 64-bit draw decides four values.
    levels = source.random_raw((count + 3) // 4).view(np.int16)[:count].reshape(shape)
    keep = torch.from_numpy((levels >= dropped - _LEVELS // 2).view(np.uint8))
    return keep.to(dtype).mul_(_LEVELS / (_LEVELS - dropped))


def dropout(values: Tensor, rate: float) -> Tensor:
    if rate == 0:
        return values
    if values.device.type != "cpu":
        return nn.functional.dropout(values, rate)
    return values * cheap_mask(values.shape, rate, values.dtype)


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.rate if self.training else 0)
