"""Two ways to learn what the model would say with a passage in view. `model.py` has the loss."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Annotated

from annotated_types import Gt, Lt

from harness import Context, HarnessError, ModelInfo, Pretraining, Shape

from ..augmentation import Kind
from ..stage_options import StageOptions

if TYPE_CHECKING:
    from harness.nn import Backbone, Encoder


@dataclass(frozen=True, kw_only=True)
class Distillation(StageOptions):
    """The teacher is the model with a passage in its prompt. The student lacks the passage."""

    reads_task_name = False
    freezes_model = True
    questions_only = True
    for_documents = MappingProxyType({"kl": 1, "until": 0.5})

    augment: tuple[Kind, ...] = ("questions",)
    epochs: Annotated[int, Gt(0)] = 3
    learning_rate: Annotated[float, Gt(0)]
    batch_size: Annotated[int, Gt(0)] = 8
    max_length: Annotated[int, Gt(15)] = 1024
    """Of the teacher's input, which is a passage, a question and its answer."""
    max_texts: Annotated[int, Gt(0)] | None = None
    until: Annotated[float, Gt(0), Lt(1)] | None = None
    temperature: Annotated[float, Gt(0)]

    @property
    def augments(self) -> bool:
        return False  # It trains on no passage, so it has none to repeat.

    def why_unsupported(self, model: ModelInfo, shape: Shape) -> str | None:
        fits = model.decoder and model.logits
        return None if fits else "It needs a decoder with a language-model head as its teacher."

    def search_space(self) -> dict[str, Sequence[object]]:
        return self.around("epochs", "learning_rate")

    def stages(self, context: Context) -> list[Pretraining]:
        if not (self.augment or self.augment_from) or {*self.augment} - {"questions"}:
            raise HarnessError(
                "Distillation learns from questions alone. Give it augment=questions, or files of "
                "questions as augment_from."
            )
        return [
            Pretraining(
                title="distillation",
                examples=(),
                epochs=self.epochs,
                learning_rate=self.learning_rate,
                batch_size=self.batch_size,
                max_length=self.max_length,
                max_texts=self.max_texts,
                until=self.until,
                hold_out=self.until is None,
                **self.stage_options(context),
            )
        ]


@dataclass(frozen=True, kw_only=True)
class ContextDistillation(Distillation):
    """Prompt distillation (Kujanpää et al., 2024): a LoRA learns to answer without the passage."""

    results_version = "context-distill/1"
    in_backbone = True
    adaptation = (
        "its rank and its rate suit a small model, its questions are sampled at a temperature of "
        "0.7 and answered greedily, and the head has no adapter."
    )

    learning_rate: Annotated[float, Gt(0)] = 1e-3
    temperature: Annotated[float, Gt(0)] = 2
    rank: Annotated[int, Gt(0)] = 64
    alpha: Annotated[float, Gt(0)] = 128

    def own_rate(self, usual: float) -> float:
        return 10 * usual

    def wrap(self, backbone: Backbone, context: Context) -> Encoder:
        from ..lora_targets import add_adapters
        from .model import Student

        add_adapters(backbone, self.rank, self.alpha, dropout=0, everything=True)
        return Student(backbone, self.temperature)


@dataclass(frozen=True, kw_only=True)
class Cartridges(Distillation):
    """Cartridges (Eyuboglu et al., 2025): trained keys and values stand for a corpus."""

    results_version = "cartridge/1"
    adaptation = (
        "it studies by questions alone, one passage at a time, and matches the teacher's whole "
        "distribution and not its 20 likeliest tokens."
    )

    learning_rate: Annotated[float, Gt(0)] = 0.02
    temperature: Annotated[float, Gt(0)] = 1
    tokens: Annotated[int, Gt(1)] = 256
    """The prefix's length. It is at most half of what the model takes."""

    def own_rate(self, usual: float) -> float:
        return 10 * usual

    def why_unsupported(self, model: ModelInfo, shape: Shape) -> str | None:
        if model.decoder and not model.prefix:
            return f"A {model.model_type} model has layers that keep no keys and values."
        return super().why_unsupported(model, shape)

    def wrap(self, backbone: Backbone, context: Context) -> Encoder:
        from .model import Cartridge

        return Cartridge(backbone, self.temperature, min(self.tokens, backbone.max_length // 2))
