"""A model that never trains, and so needs to read each row only once."""

import json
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

    def _export(self) -> dict[str, Tensor]:
        if not self._known:
            return {}
        rows = json.dumps([(row.ids, row.first_segment, row.reads) for row in self._known])
        text = torch.frombuffer(bytearray(rows.encode()), dtype=torch.uint8)
        return {"rows": text, "outputs": torch.stack(list(self._known.values()))}

    def _restore(self, stored: dict[str, Tensor]) -> None:
        if stored:
            rows = json.loads(stored["rows"].numpy().tobytes())
            outputs = stored["outputs"].to(next(self.parameters()).device)
            keys = (Row(tuple(ids), first, tuple(reads)) for ids, first, reads in rows)
            self._known = dict(zip(keys, outputs, strict=True))
