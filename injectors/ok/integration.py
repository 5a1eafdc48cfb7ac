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
        per_query = [[NULL, *(fact.ids for fact in facts)] for facts in knowledge]
        unique, where = distinct(ids for facts in per_query for ids in facts)
        self.rows = [backbone.tokenizer.row(ids) for ids in unique]

        places = np.split(where, np.cumsum([len(facts) for facts in per_query])[:-1])
        counts = [np.bincount(row, minlength=len(unique)) for row in places]
        self.bias = indices(counts, backbone.device).log()
        """`[queries, descriptions]`. It hides another's description, and weighs a repeat twice."""


class Integration(nn.Module):
    """Eq. 5: `LayerNorm(k + MultiHeadAttn(k, emb, emb))`."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        hidden = backbone.hidden_size
        self.heads = backbone.heads
        self.query, self.key, self.value, self.output = (_projection(hidden) for _ in range(4))
        self.norm = nn.LayerNorm(hidden, eps=backbone.norm_epsilon)

    def forward(self, k: Tensor, emb: Tensor, candidates: Candidates) -> Tensor:
        """`k` is `[queries, hidden]`, and `emb` is `[descriptions, hidden]`."""
        # Each description is projected once, however many examples share it.
        q, keys, values = (
            part.unflatten(-1, (self.heads, -1)).transpose(0, 1)[None]  # [1, heads, rows, size]
            for part in (self.query(k), self.key(emb), self.value(emb))
        )
        mixed = scaled_dot_product_attention(q, keys, values, candidates.bias)
        cs: Tensor = self.norm(k + self.output(mixed[0].transpose(0, 1).flatten(1)))
        return cs


class Block(Integration):
    """The released code's integration: Eq. 5, and then a feed-forward sublayer."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        hidden = backbone.hidden_size
        self.mlp = nn.Sequential(
            nn.Linear(hidden, 4 * hidden), nn.GELU(), nn.Linear(4 * hidden, hidden)
        )
        self.output_norm = nn.LayerNorm(hidden, eps=backbone.norm_epsilon)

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
