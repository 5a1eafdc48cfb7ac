from dataclasses import dataclass
from typing import Annotated

from annotated_types import Gt

from harness import Context, Injector, MaskedLM


@dataclass(frozen=True)
class ContinuedPretraining(Injector):
    """The model's own pretraining on the knowledge source, then plain fine-tuning."""

    results_version = "continue/1"

    epochs: Annotated[int, Gt(0)] = 1
    learning_rate: Annotated[float, Gt(0)] = 1e-5
    batch_size: Annotated[int, Gt(0)] = 64
    max_length: Annotated[int, Gt(2)] = 128
    max_texts: Annotated[int, Gt(0)] | None = None

    def stages(self, context: Context) -> list[MaskedLM]:
        return [
            MaskedLM(
                texts=[entry.text for entry in context.knowledge()],
                epochs=self.epochs,
                learning_rate=self.learning_rate,
                batch_size=self.batch_size,
                max_length=self.max_length,
                max_texts=self.max_texts,
            )
        ]
