"""Where the facts stand in a row.

before:   [CLS] facts question [SEP] candidate [SEP]
between:  [CLS] question facts [SEP] candidate [SEP]
after:    [CLS] question [SEP] candidate [SEP] facts [SEP]

A decoder gets a line for each fact, and then its prompt, tokenised as one text.
"""

from collections.abc import Sequence

from torch import Tensor

from harness.nn import Backbone, Batch, Description, Encoder, Row


class ConcatEncoder(Encoder):
    inlines_descriptions = True

    def __init__(self, backbone: Backbone, position: str) -> None:
        super().__init__(backbone)
        self.position = position

    def text_length(self, max_length: int) -> int:
        overhead = self.backbone.tokenizer.overhead
        separators = overhead(2) - overhead(1) if self.position == "after" else 0
        return max_length - separators

    def forward(self, batch: Batch) -> Tensor:
        states: Tensor = self.backbone(list(map(self.with_facts, batch.rows, batch.knowledge)))
        return states

    def with_facts(self, row: Row, knowledge: Sequence[Description]) -> Row:
        tokenizer = self.backbone.tokenizer
        if self.backbone.decoder:
            return tokenizer.append(row, (), *(fact.ids for fact in knowledge))
        if not (facts := tuple(token for fact in knowledge for token in fact.ids)):
            return row
        if self.position == "after":
            return tokenizer.append(row, facts)
        return row.insert(1 if self.position == "before" else row.first_segment - 1, *facts)
