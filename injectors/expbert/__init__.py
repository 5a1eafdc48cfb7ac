"""ExpBERT (Murty, Koh and Liang, 2020), as section 6.3 of the OK-Transformer paper runs it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from annotated_types import Gt

from harness import Context, RetrievingInjector, Shape

if TYPE_CHECKING:
    from harness.nn import Backbone, Encoder


@dataclass(frozen=True)
class ExpBERT(RetrievingInjector):
    """The text paired with each description in turn, and the pairs' vectors concatenated."""

    shapes = frozenset(Shape) - {Shape.CLOZE}

    max_knowledge: Annotated[int, Gt(0)] = 48
    """The number of slots."""

    def wrap(self, backbone: Backbone, context: Context) -> Encoder:
        from .model import ExpEncoder

        return ExpEncoder(backbone, self.max_knowledge, self.description_length)
