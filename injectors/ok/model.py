"""Sections 4 and 5 of the OK-Transformer paper, on packed rows."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from harness.nn import Backbone, Batch, Description, Encoder, Frozen, Row, in_pieces, indices

from .integration import Block, Candidates, Integration
from .sites import find_sites


class OKEncoder(Encoder):
    """`backbone` is the paper's Transformer 1, `reader` its 2, and `integrations` its 3."""

    shares_descriptions = True

    def __init__(
        self, backbone: Backbone, site: str, *, released: bool, frozen: bool, depth: int
    ) -> None:
        """Knowledge enters in the first `depth` layers."""
        super().__init__(backbone)
        self.site, self.released = site, released
        if site == "token":
            self.knowledge_token = nn.Parameter(torch.randn(backbone.hidden_size) * 0.02)
        reader = Reader(backbone.copy(layers=depth))
        self.reader = Frozen(reader) if frozen else reader
        integration = Block if released else Integration
        self.integrations = nn.ModuleList(integration(backbone) for _ in range(depth))

    def text_length(self, max_length: int) -> int:
        return max_length - (self.site == "token")

    def tokens(self, row: Row, knowledge: Sequence[Description]) -> int:
        return super().tokens(row, knowledge) + 2 * len(knowledge) + 1  # With the special ones.

    def forward(self, batch: Batch) -> Tensor:
        backbone = self.backbone
        rows, sites = find_sites(self.site, batch, backbone.tokenizer)
        if not sites:
            return super().forward(batch)
        text = backbone.pack(rows)
        k = indices([text.starts[site.row] + site.position for site in sites], backbone.device)
        words = backbone.words(text.ids)
        if self.site == "token":
            words = words.index_copy(0, k, self.knowledge_token.expand(len(k), -1))
        states = backbone.embed(text, words)  # [tokens, hidden]

        candidates = Candidates([site.knowledge for site in sites], backbone)
        emb = self.reader(candidates.rows).unbind(1)  # Eq. 4, per layer: [descriptions, hidden]
        for i, layer in enumerate(backbone.layers):
            last, cs = i == len(backbone.layers) - 1, None
            if i < len(self.integrations):
                cs = self.integrations[i](states.index_select(0, k), emb[i], candidates)  # Eq. 5
            if cs is not None and self.released:
                states, cs = states.index_copy(0, k, cs), None
            attended = layer.attend(states, text, reads_only=last)  # Eq. 2
            total = attended + layer.mlp(attended)
            if cs is not None:
                # The last layer keeps only the reads, which are then the sites.
                total = total + cs if last else total.index_add(0, k, cs)
            states = layer.output_norm(total)  # Eq. 3
        return states


class Reader(nn.Module):
    """Eq. 4: each description's first token after each layer, `[descriptions, layers, hidden]`."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, rows: Sequence[Row]) -> Tensor:
        return in_pieces(self._read, rows)

    def _read(self, rows: Sequence[Row]) -> Tensor:
        packed = self.backbone.pack(rows)
        states, cls_states = self.backbone.embed(packed), []
        *layers, last = self.backbone.layers
        for layer in layers:
            states = layer(states, packed)
            cls_states.append(states.index_select(0, packed.reads))
        return torch.stack([*cls_states, last(states, packed, reads_only=True)], dim=1)
