"""Each token is predicted from two passes, with the retrieved text and without it:

softmax((1 + α) · logits with the text - α · logits without it)
"""

import torch
from torch import Tensor

from harness.nn import Backbone, Batch

from ..concat.model import ConcatEncoder


class Contrast(ConcatEncoder):
    def __init__(self, backbone: Backbone, alpha: float) -> None:
        super().__init__(backbone, "before")
        self.alpha = alpha

    def forward(self, batch: Batch) -> Tensor:
        informed = super().forward(batch)
        return informed if self.training else torch.stack([informed, self.backbone(batch.rows)], 1)

    def combine(self, logits: Tensor) -> Tensor:
        informed, alone = logits.unbind(1)
        return (1 + self.alpha) * informed - self.alpha * alone
