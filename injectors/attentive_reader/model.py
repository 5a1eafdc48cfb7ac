"""`α = softmax_j(qᵀ W p_j)`, `o = Σ_j α_j p_j`, and candidate c scores `oᵀ U a_c`."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from harness.nn import Backbone, Batch, Encoder, Row, distinct, indices

Tokens = tuple[int, ...]


class Reader(Encoder):
    def __init__(self, backbone: Backbone, hidden: int, dropout: float) -> None:
        super().__init__(backbone)
        size = backbone.words.embedding_dim
        self.passage, self.question, self.candidate = (BiGRU(size, hidden) for _ in range(3))
        self.w, self.u = (nn.Linear(2 * hidden, 2 * hidden, bias=False) for _ in range(2))
        self.dropout, self.features = nn.Dropout(dropout), 2 * hidden

    def forward(self, batch: Batch) -> Tensor:
        passages, questions, candidates = zip(
            *map(self.parts, batch.rows, batch.candidate_lengths), strict=True
        )
        p, real, _ = self.read(self.passage, passages)  # [rows, tokens, 2h]
        *_, q = self.read(self.question, questions)  # [rows, 2h]
        *_, a = self.read(self.candidate, candidates)
        alpha = (self.w(q)[:, None] * p).sum(-1).masked_fill(~real, -math.inf).softmax(-1)
        o = (alpha[..., None] * p).sum(1)
        # The head's linear layer takes the sum, with weights that could as well be a part of U.
        terms: Tensor = o * self.u(a)
        return terms

    def parts(self, row: Row, candidate_length: int) -> tuple[Tokens, Tokens, Tokens]:
        """The passage, question and candidate. The passage stands in for one that is absent."""
        tokenizer = self.backbone.tokenizer
        passage = row.ids[1 : row.first_segment - 1] or row.ids[:1]
        separators = tokenizer.overhead(2) - tokenizer.overhead(1) - 1
        second = row.ids[row.first_segment + separators : -1]
        cut = len(second) - candidate_length
        return passage, second[:cut] or passage, second[cut:] or passage

    def read(self, rnn: "BiGRU", texts: Sequence[Tokens]) -> tuple[Tensor, Tensor, Tensor]:
        """Each text's states, where they are real, and its final states joined."""
        unique, where = distinct(texts)  # An example's candidates share the other two.
        device, longest = self.backbone.device, max(map(len, unique))
        ids = indices([text + (0,) * (longest - len(text)) for text in unique], device)
        lengths = indices([len(text) for text in unique], device)
        states, final = rnn(self.dropout(self.backbone.words(ids).float()), lengths)
        real, rows = indices(range(longest), device) < lengths[:, None], indices(where, device)
        return states[rows], real[rows], final[rows]


class BiGRU(nn.Module):
    """Each direction meets the padding last, so padding changes none of the real states."""

    def __init__(self, size: int, hidden: int) -> None:
        super().__init__()
        self.rightward, self.leftward = (nn.GRU(size, hidden, batch_first=True) for _ in range(2))

    def forward(self, words: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        rows, places = (torch.arange(n, device=words.device) for n in words.shape[:2])
        mirrored = (rows[:, None], (lengths[:, None] - 1 - places).clamp(min=0))
        # In fp32, since rounding would build up over hundreds of steps.
        with torch.autocast(words.device.type, enabled=False):
            right, left = self.rightward(words)[0], self.leftward(words[mirrored])[0]
        final = torch.cat([right, left], dim=-1)[rows, lengths - 1]
        return torch.cat([right, left[mirrored]], dim=-1), final
