from torch import Tensor

from harness.nn import Backbone, Batch, Encoder


class ConcatEncoder(Encoder):
    def __init__(self, backbone: Backbone, length: int) -> None:
        super().__init__(backbone)
        self.length = length

    def text_length(self, max_length: int) -> int:
        # The text is cut as the baseline's is, unless the model has no positions to spare.
        return min(max_length, self.backbone.max_length - self.length - 2)

    def forward(self, batch: Batch) -> Tensor:
        rows = []
        for row, knowledge in zip(batch.rows, batch.knowledge, strict=True):
            tokens = tuple(token for description in knowledge for token in description.ids)
            rows.append(self.backbone.tokenizer.append(row, tokens[: self.length]))
        states: Tensor = self.backbone(rows)
        return states
