from collections.abc import Sequence

import torch
from torch import Tensor

from harness.nn import Backbone, Batch, Description, Encoder, Row


class MaxPoolEncoder(Encoder):
    def __init__(self, backbone: Backbone, alone: bool) -> None:
        super().__init__(backbone)
        self.alone = alone

    def text_length(self, max_length: int) -> int:
        # However long the text is, an eighth of the model's positions is left for a description.
        return min(max_length, self.backbone.max_length * 7 // 8)

    def description_room(self, row: Row) -> int:
        return self.backbone.max_length - len(row) - 4  # Joining the two adds a few tokens.

    def tokens(self, row: Row, knowledge: Sequence[Description]) -> int:
        return sum(map(len, self.readings(row, knowledge)))

    def readings(self, row: Row, knowledge: Sequence[Description]) -> list[Row]:
        pairs = [self.backbone.tokenizer.append(row, fact.ids) for fact in knowledge]
        return [row, *pairs] if self.alone or not pairs else pairs

    def forward(self, batch: Batch) -> Tensor:
        groups = list(map(self.readings, batch.rows, batch.knowledge))
        states = self.backbone([reading for group in groups for reading in group])
        parts = states.split([len(group) * len(group[0].reads) for group in groups])
        return torch.cat(
            [
                part.unflatten(0, (len(group), -1)).amax(dim=0)  # [reads, hidden]
                for part, group in zip(parts, groups, strict=True)
            ]
        )
