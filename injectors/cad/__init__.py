"""Context-aware decoding (Shi et al., 2024). The equation is in `model.py`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from annotated_types import Ge

from harness import Context, ModelInfo, RetrievingInjector, Shape

if TYPE_CHECKING:
    from harness.nn import Backbone, Encoder


@dataclass(frozen=True)
class ContextAwareDecoding(RetrievingInjector):
    """Like `concat`, but it amplifies what the retrieved text changes in a decoder's logits."""

    results_version = "cad/1"
    reads_task_name = False
    shapes = frozenset({Shape.MULTIPLE_CHOICE, Shape.CLOZE, Shape.GENERATION})
    adaptation = "candidates are scored by the same contrast, and any fine-tuning is concat's."

    weight: Annotated[float, Ge(0)] = 0.5
    """The paper's α. It uses 0.5 for summaries, and 1 where the text contradicts the model."""

    def search_space(self) -> dict[str, Sequence[object]]:
        return {**super().search_space(), "weight": (0.25, 0.5, 1)}

    def why_unsupported(self, model: ModelInfo, shape: Shape) -> str | None:
        return None if model.decoder else "It changes how a decoder predicts its next token."

    def wrap(self, backbone: Backbone, context: Context) -> Encoder:
        from .model import Contrast

        return Contrast(backbone, self.weight)
