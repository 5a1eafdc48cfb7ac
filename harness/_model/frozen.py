"""A model that never trains, and so needs to read each row only once."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from .rows import Row


class Frozen(nn.Module):
    """Wraps a module that maps rows to `[rows, ...]`. Its dropout stays off."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module.requires_grad_(False).eval()
        self._known: dict[Row, Tensor] = {}

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, rows: Sequence[Row]) -> Tensor:
        if new := [row for row in dict.fromkeys(rows) if row not in self._known]:
            self._known.update(zip(new, self.module(new), strict=True))
        return torch.stack([self._known[row] for row in rows])
