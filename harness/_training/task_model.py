"""An injector's encoder under the task's head."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed
from .._contracts.injectors import Context, Injector
from .._contracts.nn.backbone import Backbone
from .._contracts.nn.encoder import Batch
from .._model.examples import Encoded
from .._model.heads import head_for
from .._model.pretrained import Pretrained
from .trainer import Objective, Trainer


class TaskModel(Objective[Encoded]):
    def __init__(
        self, pretrained: Pretrained, injector: Injector, context: Context, classes: int, seed: int
    ) -> None:
        super().__init__()
        torch.manual_seed(derive_seed(seed, "encoder"))
        self.encoder = injector.wrap(pretrained.backbone, context)
        # Seeded apart, so that every injector starts from the same head.
        torch.manual_seed(derive_seed(seed, "head"))
        self.head = head_for(context.shape, classes, pretrained, self.encoder.features)

    @property
    def backbone(self) -> Backbone:
        return self.encoder.backbone

    def forward(self, examples: Sequence[Encoded]) -> Tensor:
        batch = Batch(
            rows=[row for example in examples for row in example.rows],
            knowledge=[facts for example in examples for facts in example.row_knowledge],
        )
        states = self.encoder(batch)
        reads = sum(len(row.reads) for row in batch.rows)
        expected = (reads, self.encoder.features or self.backbone.hidden_size)
        if states.shape != expected:
            raise HarnessError(
                f"{type(self.encoder).__name__}.forward gave {list(states.shape)}, and the head "
                f"needs {list(expected)}: one vector for each position in each row's `reads`."
            )
        scores: Tensor = self.head(states, examples)
        return scores

    def loss(self, micro_batch: Sequence[Encoded], batch: Sequence[Encoded]) -> Tensor:
        scores = self(micro_batch)
        labels = torch.tensor([example.label for example in micro_batch], dtype=torch.float32)
        return self.head.loss(scores, labels.to(scores.device, non_blocking=True)) / len(batch)

    def tokens(self, item: Encoded) -> int:
        return sum(map(self.encoder.tokens, item.rows, item.row_knowledge))

    def counter(self) -> Callable[[Encoded], int]:
        if not self.encoder.shares_descriptions:
            return self.tokens
        counted = set[tuple[int, ...]]()

        def count(item: Encoded) -> int:
            new = [fact for facts in item.knowledge for fact in facts if fact.ids not in counted]
            counted.update(fact.ids for fact in new)
            first, *others = item.rows
            return self.encoder.tokens(first, new) + sum(self.encoder.tokens(r, ()) for r in others)

        return count

    def scores(self, examples: Sequence[Encoded], trainer: Trainer) -> Tensor:
        """`[examples, scores]` on the CPU, with dropout off."""
        rows = [row for part in trainer.evaluate(self, examples, self) for row in part.cpu()]
        scores = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-torch.inf)
        if not scores.max(-1).values.isfinite().all():
            raise HarnessError("The model's scores are not finite. Try a lower --lr.")
        return scores

    def predict(self, examples: Sequence[Encoded], trainer: Trainer) -> list[float]:
        return self.head.predict(self.scores(examples, trainer), examples)
