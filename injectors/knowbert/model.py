"""The knowledge attention and recontextualisation (KAR) block, in the paper's letters."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from harness import Model
from harness.nn import Backbone, Batch, Description, Encoder, Packed, Row, SentenceVectors, Steps

from .mentions import Mentions

_DROPOUT = 0.1


class KnowBERTEncoder(Encoder):
    def __init__(self, backbone: Backbone, sentence_encoder: Model, entity_size: int) -> None:
        super().__init__(backbone)
        self.vectors = SentenceVectors(sentence_encoder)
        self.kar = KAR(backbone, self.vectors.size, entity_size)
        self.layers_below = min(backbone.depth - 1, round(10 * backbone.depth / 12))

    def rate_factors(self) -> Mapping[nn.Module | nn.Parameter, float]:
        return {self.kar: 5}  # The paper has 1e-4 for the block, and 2e-5 for the layers below.

    def preload(self, descriptions: Sequence[Description]) -> None:
        self.vectors.preload(fact.text for fact in descriptions)

    def description_room(self, row: Row) -> None:
        return None

    def tokens(self, row: Row, knowledge: Sequence[Description]) -> int:
        return len(row) + len(knowledge)

    def forward(self, batch: Batch) -> Tensor:
        packed = self.backbone.pack(batch.rows)
        return self.backbone.run(packed, Insert(self, packed, Mentions(batch, self.backbone)))


class Insert(Steps):
    def __init__(self, encoder: KnowBERTEncoder, packed: Packed, mentions: Mentions) -> None:
        self.encoder, self.packed, self.mentions = encoder, packed, mentions

    def before(self, layer: int, states: Tensor) -> Tensor:
        if layer != self.encoder.layers_below:
            return states
        vectors = self.encoder.vectors(self.mentions.texts, states.device)
        return self.packed.unpad(self.encoder.kar(self.packed.pad(states), self.mentions, vectors))


class KAR(nn.Module):
    def __init__(self, backbone: Backbone, vector_size: int, size: int) -> None:
        super().__init__()
        self.down, self.up = (
            nn.Linear(backbone.hidden_size, size),
            nn.Linear(size, backbone.hidden_size),
        )
        self.pooling = nn.Linear(size, 1, bias=False)
        self.entity, self.null = (
            nn.Linear(vector_size, size),
            nn.Parameter(torch.randn(1, size) * 0.02),
        )
        self.linker = nn.Sequential(nn.Linear(2, 100), nn.ReLU(), nn.Linear(100, 1))
        self.across_spans, self.recontextualise = Block(size), Block(size)
        self.span_norm, self.entity_norm, self.enhanced_norm = (
            nn.LayerNorm(size) for _ in range(3)
        )
        # A pre-norm model's residual stream must keep its scale.
        self.output_norm = (
            nn.Identity() if backbone.pre_norm else nn.LayerNorm(backbone.hidden_size)
        )
        self.dropout = nn.Dropout(_DROPOUT)
        with torch.no_grad():
            self.up.weight.copy_(torch.linalg.pinv(self.down.weight))
            self.up.bias.copy_(-self.up.weight @ self.down.bias)

    def forward(self, h: Tensor, mentions: Mentions, vectors: Tensor) -> Tensor:
        """`h` is `[rows, tokens, hidden]`, and `vectors` are those of `mentions.texts`."""
        p = self.down(h)

        # Each span is a weighted mean of its tokens, and then attends to the other spans.
        logits = self.pooling(p).float().mT.masked_fill(~mentions.covers, torch.finfo().min)
        s = self.span_norm((logits.softmax(-1) * mentions.covers) @ p)  # [rows, mentions, size]
        s = self.across_spans(s, s, mentions.real)

        # ψ = MLP(s·e/√E, prior) weighs a span's candidates, whose priors are uniform.
        entities = self.entity_norm(torch.cat([self.null, self.entity(vectors)]))
        e, real = entities[mentions.candidates], mentions.candidates >= 0
        similarity = (e * s[:, :, None]).sum(-1) / math.sqrt(e.shape[-1])
        prior = 1 / real.sum(-1, keepdim=True).expand_as(real)
        psi = self.linker(torch.stack([similarity, prior], dim=-1))[..., 0].float()
        mean_entity = (psi.masked_fill(~real, -math.inf).softmax(-1)[..., None] * e).sum(2)

        # Every token attends to the spans, which now carry their entities.
        enhanced = self.enhanced_norm(s + self.dropout(mean_entity))
        p = self.recontextualise(p, enhanced, mentions.real)
        output: Tensor = self.output_norm(h + self.dropout(self.up(p)))
        return output


class Block(nn.Module):
    """A post-norm transformer layer, whose queries may differ from its keys and values."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(size, 4, _DROPOUT, batch_first=True)
        self.mlp = nn.Sequential(nn.Linear(size, 1024), nn.GELU(), nn.Linear(1024, size))
        self.attention_norm, self.output_norm = nn.LayerNorm(size), nn.LayerNorm(size)
        self.dropout = nn.Dropout(_DROPOUT)

    def forward(self, queries: Tensor, spans: Tensor, real: Tensor) -> Tensor:
        mixed, _ = self.attention(queries, spans, spans, key_padding_mask=~real, need_weights=False)
        attended = self.attention_norm(queries + self.dropout(mixed))
        output: Tensor = self.output_norm(attended + self.dropout(self.mlp(attended)))
        return output
