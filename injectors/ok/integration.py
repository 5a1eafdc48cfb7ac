"""Knowledge integration: the attention of Eq. 5."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers.activations import ACT2FN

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
        self.heads = math.gcd(backbone.heads, hidden)  # A model's own need not divide its width.
        self.attention_dropout, self.dropout = 0.0, nn.Dropout(0)
        self.query, self.key, self.value, self.output = (_projection(hidden) for _ in range(4))
        self.norm = nn.LayerNorm(hidden, eps=backbone.norm_epsilon)

    def forward(self, k: Tensor, emb: Tensor, candidates: Candidates) -> Tensor:
        """`k` is `[queries, hidden]`, and `emb` is `[descriptions, hidden]`."""
        # Each description is projected once, however many examples share it.
        q, keys, values = (
            part.unflatten(-1, (self.heads, -1)).transpose(0, 1)[None]  # [1, heads, rows, size]
            for part in (self.query(k), self.key(emb), self.value(emb))
        )
        rate = self.attention_dropout if self.training else 0
        mixed = scaled_dot_product_attention(q, keys, values, candidates.bias, dropout_p=rate)
        cs: Tensor = self.norm(k + self.dropout(self.output(mixed[0].transpose(0, 1).flatten(1))))
        return cs


class Block(Integration):
    """The authors' code: a whole layer of the model's own kind, started as BERT's layers are."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        self.attention_dropout = backbone.attention_dropout
        self.dropout = nn.Dropout(backbone.dropout.rate)
        self._feed_forward(backbone.hidden_size, backbone.feed_forward_size, backbone.activation)
        self.output_norm = nn.LayerNorm(backbone.hidden_size, eps=backbone.norm_epsilon)
        for linear in (module for module in self.modules() if isinstance(module, nn.Linear)):
            nn.init.normal_(linear.weight, std=0.02)
            nn.init.zeros_(linear.bias)
        self.register_buffer("like_the_model", torch.ones(()))
        self.register_load_state_dict_pre_hook(_open_first_release)  # type: ignore[no-untyped-call]

    def _feed_forward(self, hidden: int, width: int, activation: str) -> None:
        self.mlp = nn.Sequential(
            nn.Linear(hidden, width), ACT2FN[activation], nn.Linear(width, hidden)
        )

    def forward(self, k: Tensor, emb: Tensor, candidates: Candidates) -> Tensor:
        attended = super().forward(k, emb, candidates)
        replacement: Tensor = self.output_norm(attended + self.dropout(self.mlp(attended)))
        return replacement


def _open_first_release(block: Block, weights: dict[str, Tensor], prefix: str, *_: object) -> None:
    """A model that the first release kept has four times the width and GELU, whatever the model."""
    if f"{prefix}like_the_model" not in weights:
        weights[f"{prefix}like_the_model"] = torch.zeros(())
        block._feed_forward(block.query.in_features, 4 * block.query.in_features, "gelu")


def _projection(size: int) -> nn.Linear:
    """Xavier initialisation, which lets the descriptions through at full strength."""
    linear = nn.Linear(size, size)
    nn.init.xavier_uniform_(linear.weight)
    nn.init.zeros_(linear.bias)
    return linear
