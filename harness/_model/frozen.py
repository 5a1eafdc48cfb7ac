"""A module that never trains, and so needs to encode each row only once."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Self

import torch
from torch import Tensor, nn

from .._contracts.nn.rows import Row


class Frozen(nn.Module):
    """Freezes a module that maps rows to `[rows, ...]`, and caches its outputs in host memory.

    The module's dropout stays off.
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module.requires_grad_(False).eval()
        self._outputs: dict[Row, Tensor] = {}

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, rows: Sequence[Row]) -> Tensor:
        if new := [row for row in dict.fromkeys(rows) if row not in self._outputs]:
            # The cache grows with the data set, which a GPU's memory could not hold.
            self._outputs.update(zip(new, self.module(new).cpu(), strict=True))
        outputs = torch.stack([self._outputs[row] for row in rows])
        device = next(chain(self.parameters(), self.buffers()), outputs).device
        return outputs.to(device, non_blocking=True)

    def _export(self) -> dict[str, Tensor]:
        if not self._outputs:
            return {}
        rows = json.dumps([(row.ids, row.first_segment, row.reads) for row in self._outputs])
        text = torch.frombuffer(bytearray(rows.encode()), dtype=torch.uint8)
        return {"rows": text, "outputs": torch.stack(list(self._outputs.values()))}

    def _restore(self, stored: dict[str, Tensor]) -> None:
        if stored:
            rows = json.loads(stored["rows"].numpy().tobytes())
            keys = (Row(tuple(ids), first, tuple(reads)) for ids, first, reads in rows)
            self._outputs = dict(zip(keys, stored["outputs"], strict=True))
