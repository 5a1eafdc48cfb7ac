"""OK-Transformer (Cui and Chen, 2022). The equations are in `model.py`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from harness import Context, ModelInfo, RetrievingInjector, Shape

if TYPE_CHECKING:
    from harness.nn import Backbone, Encoder


@dataclass(frozen=True)
class OKTransformer(RetrievingInjector):
    """A knowledge token that attends, in each layer, to descriptions read by a second encoder."""

    results_version = "ok/1"
    reads_task_name = False

    wiring: Literal["paper", "released"] = "paper"
    """The paper's equations, or the authors' code, which replaces [k] before each layer."""
    site: Literal["token", "cls", "phrase"] = "token"
    """Where knowledge enters: at [k], or for section 6.4 at [CLS] or the matched words."""
    encoder: Literal["trained", "frozen"] = "trained"
    """A frozen second encoder reads each description once. It is a different method."""

    def depends_on(self) -> dict[str, str]:
        # A version of its own, so that a change to this wiring redoes no run of the other.
        return {"released wiring": "2"} if self.wiring == "released" else {}

    @property
    def needs_spans(self) -> bool:
        return self.site == "phrase"

    def why_unsupported(self, model: ModelInfo, shape: Shape) -> str | None:
        if not model.steps:
            return f"A {model.model_type} model has no layers between which knowledge could enter."
        if model.decoder and self.site == "cls":
            return "A decoder has no [CLS] token. Use site=token."
        if model.decoder and self.site == "phrase":
            return "Matching a phrase looks ahead, which a decoder must not. Use site=token."
        if model.layers == 1 and not self._uses_last_layer(shape):
            return "With one layer, knowledge cannot reach the head. Use a deeper model."
        return None

    def _uses_last_layer(self, shape: Shape) -> bool:
        # What Eq. 3 adds in the last layer reaches no other token, so it matters only if read.
        return self.wiring == "released" or (self.site == "cls" and shape is not Shape.CLOZE)

    def wrap(self, backbone: Backbone, context: Context) -> Encoder:
        from .model import OKEncoder

        return OKEncoder(
            backbone,
            self.site,
            released=self.wiring == "released",
            frozen=self.encoder == "frozen",
            depth=backbone.depth - (not self._uses_last_layer(context.shape)),
        )
