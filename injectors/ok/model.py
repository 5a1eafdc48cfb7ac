"""Sections 4 and 5 of the OK-Transformer paper, on packed rows."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from harness import HarnessError
from harness.nn import Backbone, Batch, Encoder, Row

from .integration import Candidates, Integration

K = 1
"""The knowledge token's position: `[CLS] [k] w1 ...`."""


class OKEncoder(Encoder):
    """`backbone` is the paper's Transformer 1, `reader` its 2, and `integrations` its 3."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__(backbone)
        # What the last layer adds to [k] can reach no other token, so it is never computed.
        depth = len(backbone.layers) - 1
        if depth == 0:
            raise HarnessError(
                "With one layer, knowledge cannot reach the head. Use a deeper model."
            )
        self.knowledge_token = nn.Parameter(torch.randn(backbone.hidden_size) * 0.02)
        self.reader = backbone.copy(layers=depth)
        self.integrations = nn.ModuleList(Integration(backbone) for _ in range(depth))

    def text_length(self, max_length: int) -> int:
        return max_length - 1

    def forward(self, batch: Batch) -> Tensor:
        backbone = self.backbone
        candidates = Candidates(batch.knowledge, backbone)
        # The id is a stand-in, whose embedding is replaced.
        text = backbone.pack([row.insert(K, backbone.tokenizer.mask_id) for row in batch.rows])
        k = text.at(K)
        words = backbone.words(text.ids).index_copy(0, k, self.knowledge_token.expand(len(k), -1))
        states = backbone.embed(text, words)  # [tokens, hidden]

        *layers, last = backbone.layers
        steps = zip(layers, self.integrations, self._read(candidates.rows), strict=True)
        for layer, integration, emb in steps:
            cs = integration(states.index_select(0, k), emb, candidates)  # Eq. 5
            attended = layer.attend(states, text)  # Eq. 2
            states = layer.output_norm(
                (attended + layer.mlp(attended)).index_add(0, k, cs)
            )  # Eq. 3
        final: Tensor = last(states, text, reads_only=True)
        return final

    def _read(self, rows: Sequence[Row]) -> Iterator[Tensor]:
        """Eq. 4: each description's first token after each layer, `[descriptions, hidden]`."""
        packed = self.reader.pack(rows)
        states = self.reader.embed(packed)
        *layers, last = self.reader.layers
        for layer in layers:
            states = layer(states, packed)
            yield states.index_select(0, packed.reads)
        yield last(states, packed, reads_only=True)
