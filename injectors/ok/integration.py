"""Knowledge integration: the attention of Eq. 5."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from harness.nn import Backbone, Description, distinct, indices

NULL = ()
"""The null description has no words, so it reads `[CLS] [SEP]`."""


class Candidates:
    """A batch's distinct descriptions, and which of them each query may see."""

    def __init__(self, knowledge: Sequence[Sequence[Description]], backbone: Backbone) -> None:
        own = [[NULL, *(description.ids for description in some)] for some in knowledge]
        unique, where = distinct(ids for some in own for ids in some)
        self.rows = [backbone.tokenizer.row(ids) for ids in unique]

        counts = np.array([len(some) for some in own])
        real = np.arange(counts.max()) < counts[:, None]  # [queries, slots]
        slots = np.zeros(real.shape, dtype=np.int64)
        slots[real] = where
        self._slots = indices(slots, backbone.device)
        self.visible = indices(real, backbone.device).bool()

    def per_query(self, values: Tensor) -> Tensor:
        """From `[descriptions, hidden]` to `[queries, slots, hidden]`."""
        return values.index_select(0, self._slots.flatten()).view(*self._slots.shape, -1)


class Integration(nn.Module):
    """Eq. 5: `LayerNorm(k + MultiHeadAttn(k, emb, emb))`."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        hidden = backbone.hidden_size
        self.heads = backbone.layers[0].heads
        self.query, self.key, self.value, self.output = (_projection(hidden) for _ in range(4))
        self.norm = nn.LayerNorm(hidden, eps=backbone.embedding_norm.eps)

    def forward(self, k: Tensor, emb: Tensor, candidates: Candidates) -> Tensor:
        """`k` is `[queries, hidden]`, and `emb` is `[descriptions, hidden]`."""
        # Each description is projected once, however many examples share it.
        keys, values = candidates.per_query(self.key(emb)), candidates.per_query(self.value(emb))
        q, keys, values = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)  # [queries, heads, slots, size]
            for part in (self.query(k)[:, None], keys, values)
        )
        mixed = scaled_dot_product_attention(q, keys, values, candidates.visible[:, None, None])
        cs: Tensor = self.norm(k + self.output(mixed.flatten(1)))
        return cs


class Block(Integration):
    """The released code's integration: Eq. 5, and then a feed-forward sublayer."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        hidden = backbone.hidden_size
        self.mlp = nn.Sequential(
            nn.Linear(hidden, 4 * hidden), nn.GELU(), nn.Linear(4 * hidden, hidden)
        )
        self.output_norm = nn.LayerNorm(hidden, eps=backbone.embedding_norm.eps)

    def forward(self, k: Tensor, emb: Tensor, candidates: Candidates) -> Tensor:
        attended = super().forward(k, emb, candidates)
        replacement: Tensor = self.output_norm(attended + self.mlp(attended))
        return replacement


def _projection(size: int) -> nn.Linear:
    """Xavier initialisation, which lets the descriptions through at full strength."""
    linear = nn.Linear(size, size)
    nn.init.xavier_uniform_(linear.weight)
    nn.init.zeros_(linear.bias)
    return linear
