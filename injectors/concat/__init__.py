"""Facts in the model's input, as in retrieval-augmented reading. The layouts are in `model.py`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from harness import Context, ModelInfo, RetrievingInjector, Shape

if TYPE_CHECKING:
    from harness.nn import Backbone, Encoder


@dataclass(frozen=True)
class Concat(RetrievingInjector):
    """The retrieved descriptions, put into the input beside the text. It adds no parameter."""

    results_version = "concat/1"
    reads_task_name = False

    position: Literal["before", "between", "after"] = "before"
    """Before the text, between the text and the candidate, or in a last segment of their own."""

    def why_unsupported(self, model: ModelInfo, shape: Shape) -> str | None:
        if model.decoder and self.position != "before":
            return "A decoder's prompt is one text, so the facts can stand only before it."
        return None

    def wrap(self, backbone: Backbone, context: Context) -> Encoder:
        from .model import ConcatEncoder

        return ConcatEncoder(backbone, self.position)
