"""LoRA (Hu et al., 2021) through peft: `y = Wx + (α/r)·B·A·dropout(x)`. Only A and B train."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Annotated, Literal

from annotated_types import Ge, Gt, Lt

from harness import Context, HarnessError, MaskedLM, ModelInfo, Shape

from .corpus import LossOn, corpus
from .stage_options import StageOptions

if TYPE_CHECKING:
    from harness.nn import Backbone, Encoder


@dataclass(frozen=True)
class LoRA(StageOptions):
    """Low-rank adapters in a frozen model, which can learn the knowledge before the task."""

    results_version = "lora/2"
    reads_task_name = False
    in_backbone = True
    freezes_model = True
    for_documents = MappingProxyType(
        {"rank": 32, "alpha": 64, "targets": "all", "stage_epochs": 4, "kl": 5, "until": 0.25}
        | {"stage_learning_rate": 2e-3, "stage_batch_size": 4, "stage_max_length": 512}
    )

    rank: Annotated[int, Gt(0)] = 8
    alpha: Annotated[float, Gt(0)] = 8
    dropout: Annotated[float, Ge(0), Lt(1)] = 0
    targets: Literal["query-value", "all"] = "query-value"
    """Each layer's query and value projections, or every linear layer and every expert."""
    stage_epochs: Annotated[int, Ge(0)] = 0
    """Epochs of the model's own pretraining on the knowledge source. With 0, it reads none."""
    stage_learning_rate: Annotated[float, Gt(0)] = 1e-3
    stage_batch_size: Annotated[int, Gt(0)] = 64
    stage_max_length: Annotated[int, Gt(2)] = 128
    max_texts: Annotated[int, Gt(0)] | None = None
    loss_on: LossOn = "text"
    wordings: Annotated[int, Gt(0)] | None = None
    until: Annotated[float, Gt(0), Lt(1)] | None = None
    """These three are as for `continue`."""

    def own_rate(self, usual: float) -> float:
        return 10 * usual

    def search_space(self) -> dict[str, Sequence[object]]:
        if self.stage_epochs:
            return self.around("stage_epochs", "stage_learning_rate")
        return {"targets": ("query-value", "all")}

    def why_unsupported(self, model: ModelInfo, shape: Shape) -> str | None:
        if model.model_type == "rwkv":
            return "An rwkv model rescales its weights for scoring, which adapters do not follow."
        return None

    def stages(self, context: Context) -> list[MaskedLM]:
        if self.augments and not self.stage_epochs:
            raise HarnessError("lora has no stage to augment here. Add stage_epochs=5.")
        if not self.stage_epochs:
            return []
        texts, spans = corpus(context, self.loss_on, self.wordings)
        return [
            MaskedLM(
                texts=texts,
                spans=tuple(spans),
                wrapped=True,
                epochs=self.stage_epochs,
                learning_rate=self.stage_learning_rate,
                batch_size=self.stage_batch_size,
                max_length=self.stage_max_length,
                max_texts=self.max_texts,
                until=self.until,
                hold_out=self.until is None,
                **self.stage_options(context),
            )
        ]

    def wrap(self, backbone: Backbone, context: Context) -> Encoder:
        from harness.nn import Encoder

        from .lora_targets import add_adapters

        add_adapters(backbone, self.rank, self.alpha, self.dropout, self.targets == "all")
        encoder = Encoder(backbone)
        encoder.trains_pretrained_heads = False
        return encoder
