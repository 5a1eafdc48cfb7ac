from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness import Context, RetrievingInjector

if TYPE_CHECKING:
    from harness.nn import Backbone, Encoder


@dataclass(frozen=True)
class MaxPool(RetrievingInjector):
    """The text read with each description in turn, and the readings max-pooled."""

    alone: bool = False
    """Also pool a reading of the text with no description."""

    def wrap(self, backbone: "Backbone", context: Context) -> "Encoder":
        from .model import MaxPoolEncoder

        return MaxPoolEncoder(backbone, self.alone)
