"""Rectangular attention. Token n takes one softmax over

    the text's tokens i:   q_n · k_i / √d, as usual, and
    its M descriptions m:  q̃_n · k̃_m / √d + log C - log M,

and mixes the values of both. Only the two adapters, q̃ and a new head train.
"""

import math
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.functional import layer_norm
from torch.nn.utils.rnn import pad_sequence

from harness import Model
from harness.nn import (
    Backbone,
    Batch,
    Description,
    Encoder,
    Memory,
    Row,
    SentenceVectors,
    Steps,
    indices,
)


class KBLaMEncoder(Encoder):
    trains_pretrained_heads = False
    shares_prefixes = False

    def __init__(self, backbone: Backbone, sentence_encoder: Model, every: int, c: float) -> None:
        super().__init__(backbone.requires_grad_(False))
        self.vectors, self.log_c = SentenceVectors(sentence_encoder), math.log(c)
        self.injected = range(0, backbone.depth, every)
        queries = [backbone.copy_query(layer) for layer in self.injected]
        self.queries = nn.ModuleList(queries)
        width = len(queries) * queries[0].out_features
        self.key_adapter, self.value_adapter = (nn.Linear(self.vectors.size, width) for _ in "kv")

    def preload(self, descriptions: Sequence[Description]) -> None:
        self.vectors.preload(text for fact in descriptions for text in (_key(fact), fact.text))

    def description_room(self, row: Row) -> None:
        return None

    def tokens(self, row: Row, knowledge: Sequence[Description]) -> int:
        return len(row) + len(knowledge)

    def forward(self, batch: Batch) -> Tensor:
        facts, device = [fact for own in batch.knowledge for fact in own], self.backbone.device
        keys = self.key_adapter(self.vectors([_key(fact) for fact in facts], device))
        values = self.value_adapter(self.vectors([fact.text for fact in facts], device))
        counts = [len(own) for own in batch.knowledge]
        keys, values = (  # [rows, descriptions, layers × width]
            pad_sequence(list(part.split(counts)), batch_first=True)
            for part in (layer_norm(keys, keys.shape[-1:]), values)
        )
        # M counts each row's own descriptions. A row with none sees the plain model.
        m = indices(counts, device)[:, None]
        padding = indices(range(max(counts)), device) >= m
        bias = (self.log_c - m.log()).expand_as(padding).masked_fill(padding, -math.inf)
        knowledge = KnowledgeTokens(self, keys, values, bias) if facts else None
        return self.backbone.run(self.backbone.pack(batch.rows), knowledge)


class KnowledgeTokens(Steps):
    """Each injected layer gets a slice of the adapters' outputs."""

    def __init__(self, encoder: KBLaMEncoder, keys: Tensor, values: Tensor, bias: Tensor) -> None:
        slices = (part.chunk(len(encoder.injected), dim=-1) for part in (keys, values))
        layers = zip(encoder.injected, encoder.queries, *slices, strict=True)
        self.memories = {layer: Memory(query, k, v, bias) for layer, query, k, v in layers}

    def memory(self, layer: int) -> Memory | None:
        return self.memories.get(layer)


def _key(fact: Description) -> str:
    return fact.key or fact.text
