"""One (text, description) pair per slot, through one encoder."""

from collections.abc import Sequence

from torch import Tensor

from harness.nn import Backbone, Batch, Description, Encoder, Row, indices

NULL = ()
"""The null description has no words."""


class ExpEncoder(Encoder):
    def __init__(self, backbone: Backbone, slots: int, description_length: int) -> None:
        super().__init__(backbone)
        self.slots = slots
        self.features = slots * backbone.hidden_size
        tokenizer = backbone.tokenizer
        self._appended = description_length + tokenizer.overhead(2) - tokenizer.overhead(1)

    def text_length(self, max_length: int) -> int:
        # The description has its own budget, unless the model has no positions left for it.
        return min(max_length, self.backbone.max_length - self._appended)

    def tokens(self, row: Row, knowledge: Sequence[Description]) -> int:
        return min(len(knowledge) + 1, self.slots) * (len(row) + self._appended)

    def forward(self, batch: Batch) -> Tensor:
        pairs: list[Row] = []
        slots: list[int] = []
        for row, knowledge in zip(batch.rows, batch.knowledge, strict=True):
            # The slots past the last description are identical, so they share one null pair.
            own = [*(description.ids for description in knowledge), NULL][: self.slots]
            slots += [len(pairs) + min(slot, len(own) - 1) for slot in range(self.slots)]
            pairs += [self.backbone.tokenizer.append(row, ids) for ids in own]
        firsts: Tensor = self.backbone(pairs)  # [pairs, hidden]
        return firsts.index_select(0, indices(slots, firsts.device)).view(len(batch.rows), -1)
