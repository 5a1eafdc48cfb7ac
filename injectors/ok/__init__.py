"""OK-Transformer (Cui and Chen, 2022). The equations are in `model.py`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness import Context, RetrievingInjector

if TYPE_CHECKING:
    from harness.nn import Backbone, Encoder


@dataclass(frozen=True)
class OKTransformer(RetrievingInjector):
    """A knowledge token that attends, in each layer, to descriptions read by a second encoder."""

    def wrap(self, backbone: Backbone, context: Context) -> Encoder:
        from .model import OKEncoder

        return OKEncoder(backbone)
