"""KnowBERT (Peters et al., 2019). The equations are in `model.py`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from annotated_types import Gt, MultipleOf

from harness import Context, Model, ModelInfo, RetrievingInjector, Shape

if TYPE_CHECKING:
    from harness.nn import Backbone, Encoder

MINILM = Model("sentence-transformers/all-MiniLM-L6-v2")


@dataclass(frozen=True)
class KnowBERT(RetrievingInjector):
    """One block between two layers, which links matched phrases to their descriptions' vectors."""

    results_version = "knowbert/1"
    reads_task_name = False
    adaptation = (
        "a mention is a matched phrase, and its candidate entities are the frozen sentence vectors "
        "of that phrase's descriptions. It trains on the task alone, with no linking loss."
    )

    sentence_encoder: Model = MINILM
    entity_size: Annotated[int, Gt(0), MultipleOf(4)] = 200

    @property
    def needs_spans(self) -> bool:
        return True

    def why_unsupported(self, model: ModelInfo, shape: Shape) -> str | None:
        if model.decoder:
            return "Its block lets every token see every phrase, so a decoder would see ahead."
        return None if model.steps else f"A {model.model_type} model has no layers to go between."

    def wrap(self, backbone: Backbone, context: Context) -> Encoder:
        from .model import KnowBERTEncoder

        return KnowBERTEncoder(backbone, self.sentence_encoder, self.entity_size)
