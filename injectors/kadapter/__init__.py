"""K-Adapter (Wang et al., 2021). The equations are in `model.py`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from annotated_types import Gt

from harness import Context, Example, HarnessError, MaskedLM, ModelInfo, Pretraining, Shape, Stage

from ..stage_options import StageOptions

if TYPE_CHECKING:
    from harness.nn import Backbone, Encoder


@dataclass(frozen=True)
class KAdapter(StageOptions):
    """An adapter that learns the knowledge beside the frozen model, and is then frozen itself."""

    results_version = "kadapter/1"
    reads_task_name = False
    adaptation = (
        "the adapter learns to tell a triple's relation from its head and tail alone, or for plain "
        "text the model's own objective. The paper classifies relations in aligned sentences."
    )

    epochs: Annotated[int, Gt(0)] = 5
    learning_rate: Annotated[float, Gt(0)] = 5e-5
    batch_size: Annotated[int, Gt(0)] = 256
    max_length: Annotated[int, Gt(7)] = 64
    max_texts: Annotated[int, Gt(0)] | None = None

    def search_space(self) -> dict[str, Sequence[object]]:
        return self.around("epochs", "learning_rate")

    def why_unsupported(self, model: ModelInfo, shape: Shape) -> str | None:
        return None if model.steps else f"A {model.model_type} model has no layers to tap."

    def stages(self, context: Context) -> list[Stage]:
        names = ("epochs", "learning_rate", "batch_size", "max_length", "max_texts")
        settings: dict[str, Any] = {name: getattr(self, name) for name in names}
        settings |= self.stage_options(context)
        if not (relations := _relations(context)):
            texts = [entry.text for entry in context.knowledge()]
            return [MaskedLM(texts=texts, wrapped=True, **settings)]
        if self.augments:
            raise HarnessError(
                "kadapter classifies the relations of these triples, and written texts have none. "
                "Leave out augment, or give it plain text."
            )
        # Without the entry's sentence, whose wording gives the relation away.
        examples = [Example(t.key, t.tail, label=relations[t.relation]) for t in context.triples()]
        return [Pretraining(title="relation classification", examples=examples, **settings)]

    def wrap(self, backbone: Backbone, context: Context) -> Encoder:
        from .model import KAdapterEncoder

        return KAdapterEncoder(backbone, relations=len(_relations(context)))


def _relations(context: Context) -> dict[str, int]:
    """Each relation's class. There are none unless the source is triples of several relations."""
    triples = context.triples()
    names = sorted({triple.relation for triple in triples})
    usable = len(names) > 1 and len(triples) == len(context.knowledge())
    return {name: number for number, name in enumerate(names)} if usable else {}
