from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from annotated_types import Gt

from harness import Context, RetrievingInjector

if TYPE_CHECKING:
    from harness.nn import Backbone, Encoder


@dataclass(frozen=True)
class Concat(RetrievingInjector):
    """The retrieved descriptions, appended to the text."""

    length: Annotated[int, Gt(0)] = 64
    """Tokens for all the descriptions together."""

    def wrap(self, backbone: "Backbone", context: Context) -> "Encoder":
        from .model import ConcatEncoder

        return ConcatEncoder(backbone, self.length)
