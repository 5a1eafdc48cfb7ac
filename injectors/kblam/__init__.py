"""KBLaM (Wang et al., 2025). The equations are in `model.py`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from annotated_types import Gt

from harness import Context, Model, ModelInfo, RetrievingInjector, Shape

if TYPE_CHECKING:
    from harness.nn import Backbone, Encoder

MINILM = Model("sentence-transformers/all-MiniLM-L6-v2")


@dataclass(frozen=True)
class KBLaM(RetrievingInjector):
    """Each description as one more key and value in the attention of a frozen model."""

    results_version = "kblam/1"
    reads_task_name = False
    freezes_model = True
    adaptation = (
        "it attends to retrieved descriptions and not a whole knowledge base, and trains on the "
        "task and not on synthetic questions. The paper uses decoders alone."
    )

    sentence_encoder: Model = MINILM
    every: Annotated[int, Gt(0)] = 3
    """Knowledge enters in layers 0, 3, 6 and so on."""
    c: Annotated[float, Gt(0)] = 100
    """The paper's C: however many descriptions there are, they weigh as much as this many."""

    def own_rate(self, usual: float) -> float:
        return 10 * usual

    def why_unsupported(self, model: ModelInfo, shape: Shape) -> str | None:
        return (
            None if model.memory else f"A {model.model_type} model's attention takes no more keys."
        )

    def wrap(self, backbone: Backbone, context: Context) -> Encoder:
        from .model import KBLaMEncoder

        return KBLaMEncoder(backbone, self.sentence_encoder, self.every, self.c)
