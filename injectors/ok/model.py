"""Sections 4 and 5 of the OK-Transformer paper.

The paper's model is post-norm. In a pre-norm one, Eq. 3 adds to the residual stream with no norm
after it, and the states that Eq. 5 takes from between the layers are normalised first.
"""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from harness.nn import Added, Backbone, Batch, Description, Encoder, Frozen, Row, Steps, indices

from .integration import Block, Candidates, Integration
from .sites import find_sites


class OKEncoder(Encoder):
    """`backbone` is the paper's Transformer 1, `reader` its 2, and `integrations` its 3."""

    shares_descriptions = True
    shares_prefixes = False

    def __init__(
        self, backbone: Backbone, site: str, *, released: bool, frozen: bool, depth: int
    ) -> None:
        """Knowledge enters in the first `depth` layers."""
        super().__init__(backbone)
        self.site, self.released = site, released
        if site == "token":
            self.knowledge_token = nn.Parameter(torch.randn(backbone.words.embedding_dim) * 0.02)
        reader = Reader(backbone.copy(layers=depth))
        self.reader = Frozen(reader) if frozen else reader
        integration = Block if released else Integration
        self.integrations = nn.ModuleList(integration(backbone) for _ in range(depth))

    def text_length(self, max_length: int) -> int:
        return max_length - (self.site == "token") * (1 + self.backbone.decoder)

    def description_room(self, row: Row) -> int:
        return self.backbone.max_length - self.backbone.tokenizer.overhead(1)

    def tokens(self, row: Row, knowledge: Sequence[Description]) -> int:
        return super().tokens(row, knowledge) + 2 * len(knowledge) + 1  # With the special ones.

    def forward(self, batch: Batch) -> Tensor:
        backbone = self.backbone
        rows, sites = find_sites(self.site, batch, backbone)
        if not sites:
            return super().forward(batch)
        text = backbone.pack(rows)
        k = indices([text.starts[site.row] + site.position for site in sites], backbone.device)
        words = backbone.words(text.ids).float()
        if self.site == "token":
            words = words.index_copy(0, k, self.knowledge_token.expand(len(k), -1))
        candidates = Candidates([site.knowledge for site in sites], backbone)
        return backbone.run(text, Integrate(self, k, candidates), words)


class Integrate(Steps):
    """What happens at the tokens `k` in each layer of Transformer 1."""

    def __init__(self, encoder: OKEncoder, k: Tensor, candidates: Candidates) -> None:
        self.encoder, self.k, self.candidates = encoder, k, candidates

    @cached_property
    def emb(self) -> Sequence[Tensor]:
        """Eq. 4, for each layer: `[descriptions, hidden]`."""
        return list(self._normalised(self.encoder.reader(self.candidates.rows)).unbind(1))

    def cs(self, layer: int, states: Tensor) -> Tensor:
        """Eq. 5: what each site takes from its descriptions."""
        emb, k = self.emb[layer], self._normalised(states.index_select(0, self.k))
        integrated: Tensor = self.encoder.integrations[layer](k, emb, self.candidates)
        return integrated

    def added(self, layer: int, states: Tensor) -> Added | None:
        """Eq. 3: `LayerNorm(k' + FFN(k') + cs)`, where k' is the output of Eq. 2's attention."""
        if self.encoder.released or layer >= len(self.encoder.integrations):
            return None
        return Added(self.k, self.cs(layer, states))

    def before(self, layer: int, states: Tensor) -> Tensor:
        """In place of Eq. 3, the authors' code replaces [k] before the layer."""
        if not self.encoder.released:
            return states
        return states.index_copy(0, self.k, self.cs(layer, states).to(states.dtype))

    def _normalised(self, states: Tensor) -> Tensor:
        return layer_norm(states, states.shape[-1:]) if self.encoder.backbone.pre_norm else states


class Reader(nn.Module):
    """Eq. 4: the token at which each description is read, after each layer."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, rows: Sequence[Row]) -> Tensor:
        """`[descriptions, layers, hidden]`."""
        return self.backbone.in_groups(self._read, rows)

    def _read(self, rows: Sequence[Row]) -> Tensor:
        packed = self.backbone.pack(rows)
        last = self.backbone.run(packed, inner := Collect(packed.reads))
        return torch.stack([*inner.states, last], dim=1)


class Collect(Steps):
    """Keeps some tokens' states after every layer but the last."""

    def __init__(self, tokens: Tensor) -> None:
        self.tokens, self.states = tokens, list[Tensor]()

    def before(self, layer: int, states: Tensor) -> Tensor:
        if layer:
            self.states.append(states.index_select(0, self.tokens))
        return states
