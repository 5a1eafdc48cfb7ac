"""The Attentive Reader (Hermann et al., 2015), in the bilinear form of Chen et al. (2016)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from annotated_types import Ge, Gt, Lt

from harness import Context, Injector, Shape

if TYPE_CHECKING:
    from harness.nn import Backbone, Encoder


@dataclass(frozen=True)
class AttentiveReader(Injector):
    """A recurrent baseline from before BERT. It takes the model's word embeddings and no more."""

    results_version = "attentive-reader/1"
    reads_task_name = False
    shapes = frozenset({Shape.MULTIPLE_CHOICE})
    adaptation = (
        "it reads the model's word pieces and their embeddings in place of GloVe, and trains with "
        "AdamW in place of SGD. It uses no knowledge."
    )

    hidden_size: Annotated[int, Gt(0)] = 128
    """Of each direction of each GRU."""
    dropout: Annotated[float, Ge(0), Lt(1)] = 0.2

    def own_rate(self, usual: float) -> float:
        return 1e-3  # It trains from scratch, so the pretrained model's rate says nothing.

    def wrap(self, backbone: Backbone, context: Context) -> Encoder:
        from .model import Reader

        return Reader(backbone.embeddings_alone(), self.hidden_size, self.dropout)
