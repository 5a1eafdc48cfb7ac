"""One (text, description) pair per slot, through one encoder."""

from collections.abc import Sequence

from torch import Tensor, nn

from harness.nn import Backbone, Batch, Description, Encoder, Frozen, Row, indices

NULL = Description("", ())
_JOINING = 4
"""A decoder's description and prompt can have a few more tokens together than apart."""


class ExpEncoder(Encoder):
    def __init__(
        self, backbone: Backbone, *, slots: int, length: int | None, frozen: bool, mlp: int
    ) -> None:
        super().__init__(backbone)
        self.slots, self.length = slots, length
        self.interpreter = Frozen(backbone) if frozen else backbone
        width = slots * backbone.hidden_size
        self.mlp = nn.Sequential(nn.Linear(width, mlp), nn.ReLU()) if mlp else nn.Identity()
        self.features = mlp or width
        overhead = backbone.tokenizer.overhead
        self._separators = overhead(2) - overhead(1)
        if backbone.decoder and length is None:
            self._separators += _JOINING

    def text_length(self, max_length: int) -> int:
        # The description has its own budget, unless the model has no positions left for it.
        longest = self.backbone.max_length
        return min(max_length, longest - self._separators - (self.length or longest // 8))

    def description_room(self, row: Row) -> int:
        return self.length or self.backbone.max_length - self._separators - len(row)

    def tokens(self, row: Row, knowledge: Sequence[Description]) -> int:
        facts = [*knowledge, NULL][: self.slots]
        return sum(len(row) + self._separators + len(fact.ids) for fact in facts)

    def without(self, knowledge: Sequence[Description], index: int) -> Sequence[Description]:
        # The others keep their slots, since each slot has weights of its own.
        return [*knowledge[:index], NULL, *knowledge[index + 1 :]]

    def forward(self, batch: Batch) -> Tensor:
        pairs: list[Row] = []
        slots: list[int] = []
        for row, knowledge in zip(batch.rows, batch.knowledge, strict=True):
            # The slots past the last description are identical, so they share one null pair.
            facts = [*knowledge, NULL][: self.slots]
            slots += [len(pairs) + min(slot, len(facts) - 1) for slot in range(self.slots)]
            pairs += [self.backbone.tokenizer.append(row, fact.ids) for fact in facts]
        first_tokens = self.interpreter(pairs)  # [pairs, hidden]
        vectors = first_tokens.index_select(
            0, indices(slots, first_tokens.device)
        )  # [rows × slots, hidden]
        features: Tensor = self.mlp(vectors.view(len(batch.rows), -1))
        return features
