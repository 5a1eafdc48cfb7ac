from collections.abc import Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Annotated

from annotated_types import Gt, Lt

from harness import Context, MaskedLM

from .corpus import LossOn, corpus
from .stage_options import StageOptions


@dataclass(frozen=True)
class ContinuedPretraining(StageOptions):
    """The model's own pretraining on the knowledge source, then plain fine-tuning."""

    results_version = "continue/1"
    reads_task_name = False
    for_documents = MappingProxyType(
        {"epochs": 3, "learning_rate": 3e-4, "batch_size": 4, "max_length": 512}
        | {"kl": 5, "until": 0.25}
    )

    epochs: Annotated[int, Gt(0)] = 1
    learning_rate: Annotated[float, Gt(0)] = 1e-5
    batch_size: Annotated[int, Gt(0)] = 64
    max_length: Annotated[int, Gt(2)] = 128
    max_texts: Annotated[int, Gt(0)] | None = None
    loss_on: LossOn = "text"
    """The usual objective over the whole text, or a loss on each triple's object."""
    wordings: Annotated[int, Gt(0)] | None = None
    """The most sentences to take for each triple, where the source has several."""
    until: Annotated[float, Gt(0), Lt(1)] | None = None
    """Train for up to two more rounds, until the loss has fallen to this share of its start."""

    def search_space(self) -> dict[str, Sequence[object]]:
        return self.around("epochs", "learning_rate")

    def stages(self, context: Context) -> list[MaskedLM]:
        texts, spans = corpus(context, self.loss_on, self.wordings)
        return [
            MaskedLM(
                texts=texts,
                spans=tuple(spans),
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
