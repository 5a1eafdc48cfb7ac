"""A BERT-like encoder that runs transformers' own weights on packed rows."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, Literal, Self, cast

import torch
from torch import Tensor, nn

from .._contracts.nn.backbone import Added, Backbone, Layer, Memory, Steps
from .._contracts.nn.rows import Packed, Row
from .._contracts.nn.tokenizer import Tokenizer
from .architecture import copy_query, find_projections
from .attention import attend, attend_stacked
from .batching import in_pieces, over_budget, recomputed
from .casting import cast_together, is_plain_linear, is_untouched, trains_in_half_precision
from .config import feed_forward
from .dropout import Dropout
from .files import Family
from .memory import attend_with_memory


class PackedLayer(Layer):
    """A stock layer's weights, applied to packed rows."""

    def __init__(self, stock: nn.Module, family: Family, config: Any) -> None:
        super().__init__()
        self.query: nn.Linear = attrgetter(family.query)(stock)
        self.key: nn.Linear = attrgetter(family.key)(stock)
        self.value: nn.Linear = attrgetter(family.value)(stock)
        self.attention_output: nn.Linear = attrgetter(family.attention_output)(stock)
        self.attention_norm: nn.LayerNorm = attrgetter(family.attention_norm)(stock)
        rate = getattr(config, family.hidden_dropout)
        self.mlp = nn.Sequential(
            *attrgetter(family.expand, family.activation, family.contract)(stock), Dropout(rate)
        )
        self.output_norm: nn.LayerNorm = attrgetter(family.output_norm)(stock)
        self.heads: int = config.num_attention_heads
        self._dropout = Dropout(rate if family.drops_attention_output else 0)
        self._attention_rate: float = getattr(config, family.attention_dropout)

    def forward(self, states: Tensor, packed: Packed, *, reads_only: bool = False) -> Tensor:
        return cast(Tensor, self.output_norm(self.residual_sum(states, packed, reads_only)))

    def residual_sum(self, states: Tensor, packed: Packed, reads_only: bool) -> Tensor:
        """The layer's output before its last norm."""
        if trains_in_half_precision(states) and self._is_plain:
            return self._in_half_precision(states, packed, reads_only)
        attended = self.attend(states, packed, reads_only=reads_only)
        return cast(Tensor, attended + self.mlp(attended))

    @property
    def _is_plain(self) -> bool:
        """Whether an injector has left alone all that `_in_half_precision` does not call."""
        mlp = self.mlp
        return (
            type(self) is PackedLayer
            and "attend" not in vars(self)
            and type(mlp) is nn.Sequential
            and is_untouched(mlp)
            and len(mlp) == 4
            and all(map(is_plain_linear, (self.attention_output, mlp[0], mlp[2])))
        )

    def _in_half_precision(self, states: Tensor, packed: Packed, reads_only: bool) -> Tensor:
        """The same sum, with one cast of the weights and one product for query, key and value."""
        expand, activation, contract, dropout = self.mlp
        groups: list[tuple[nn.Module, ...]] = [(self.attention_output,), (expand,), (contract,)]
        projections = (self.query, self.key, self.value)
        if not reads_only and all(map(is_plain_linear, projections)):
            groups.append(projections)
        output, widen, narrow, *stacked = cast_together(groups, states.device)
        if stacked:
            qkv = stacked[0](states).unflatten(-1, (3, self.heads, -1))
            mixed = attend_stacked(qkv, packed._layout(reads_only=False), self._rate).flatten(1)
        else:
            states, mixed = self._mix(states, packed, reads_only)
        attended = self.attention_norm(states + self._dropout(output(mixed)))
        return cast(Tensor, attended + dropout(narrow(activation(widen(attended)))))

    def attend(self, states: Tensor, packed: Packed, *, reads_only: bool = False) -> Tensor:
        return self._add_and_norm(*self._mix(states, packed, reads_only))

    def _mix(self, states: Tensor, packed: Packed, reads_only: bool) -> tuple[Tensor, Tensor]:
        """The states of the tokens that attend, and what they take from their rows."""
        attending = states.index_select(0, packed.reads) if reads_only else states
        q, k, v = (
            part.unflatten(-1, (self.heads, -1))
            for part in (self.query(attending), self.key(states), self.value(states))
        )
        layout = packed._layout(reads_only=reads_only)
        return attending, attend(q, k, v, layout, self._rate).flatten(1)

    @property
    def _rate(self) -> float:
        return self._attention_rate if self.training else 0

    def attend_with(self, memory: Memory, states: Tensor, packed: Packed) -> Tensor:
        """`attend` for every token, over the text and the memory."""
        q, k, v = (
            packed.pad(project(states)).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        mask = packed.real[:, None, None].float().log()
        mixed = attend_with_memory((q, k, v), mask, memory, packed.pad(states), self._rate)
        return self._add_and_norm(states, packed.unpad(mixed.transpose(1, 2).flatten(2)))

    def _add_and_norm(self, attending: Tensor, mixed: Tensor) -> Tensor:
        return cast(
            Tensor, self.attention_norm(attending + self._dropout(self.attention_output(mixed)))
        )


class PackedBackbone(Backbone):
    """A stock model's weights, applied to packed rows."""

    def __init__(self, stock: Any, family: Family, tokenizer: Tokenizer) -> None:
        super().__init__()
        config, embeddings = stock.config, stock.embeddings
        self.tokenizer = tokenizer
        self.words: nn.Embedding = embeddings.word_embeddings
        self.positions: nn.Embedding = embeddings.position_embeddings
        self.types: nn.Embedding | None = getattr(embeddings, "token_type_embeddings", None)
        self.embedding_norm: nn.LayerNorm = embeddings.LayerNorm
        self.dropout = Dropout(getattr(config, family.hidden_dropout))
        self._layers = nn.ModuleList(
            PackedLayer(layer, family, config) for layer in attrgetter(family.layers)(stock)
        )
        self._first_position = config.pad_token_id + 1 if family.positions_follow_padding else 0
        self.heads, self.norm_epsilon = config.num_attention_heads, self.embedding_norm.eps
        self.attention_dropout = getattr(config, family.attention_dropout)
        self.feed_forward_size, self.activation = feed_forward(config)
        self.hidden_size: int = config.hidden_size
        self.max_length: int = config.max_position_embeddings - self._first_position

    def copy(self, layers: int | None = None) -> Self:
        duplicate = copy.deepcopy(self, {id(self.tokenizer): self.tokenizer})
        duplicate.layers = duplicate.layers[:layers]
        return duplicate

    def projections(self, role: Literal["query", "key", "value"]) -> dict[str, nn.Module]:
        return find_projections(self, role)

    def copy_query(self, layer: int) -> nn.Linear:
        return copy_query(self.layers[layer], self.heads)

    def embed(self, packed: Packed, words: Tensor | None = None) -> Tensor:
        states = self.words(packed.ids) if words is None else words
        if self.types is not None:
            # RoBERTa has one token type for both segments.
            states = states + self.types(packed.types.clamp(max=self.types.num_embeddings - 1))
        states = states + self.positions(packed.positions + self._first_position)
        return cast(Tensor, self.dropout(self.embedding_norm(states)))

    def forward(self, rows: Sequence[Row]) -> Tensor:
        return in_pieces(lambda part: self.run(self.pack(part)), rows)

    def in_groups(self, read: Callable[[Sequence[Row]], Tensor], rows: Sequence[Row]) -> Tensor:
        return in_pieces(read, rows)

    def run(
        self, packed: Packed, steps: Steps | None = None, words: Tensor | None = None
    ) -> Tensor:
        states, steps = self.embed(packed, words), steps or Steps()
        for index, layer in enumerate(self.layers):
            states = steps.before(index, states)
            last = index == self.depth - 1
            added, memory = steps.added(index, states), steps.memory(index)
            compute = partial(_apply, layer, packed, added, memory, last)
            states = recomputed(compute, states) if over_budget(len(states)) else compute(states)
        return states


def _apply(
    layer: Layer,
    packed: Packed,
    added: Added | None,
    memory: Memory | None,
    last: bool,
    states: Tensor,
) -> Tensor:
    """The last layer computes only the tokens that are read."""
    if added is None and memory is None:
        # A layer that an injector has put in may take no such argument.
        output: Tensor = layer(states, packed, **({"reads_only": True} if last else {}))
        return output
    if memory is not None:
        attended = cast(PackedLayer, layer).attend_with(memory, states, packed)
        attended = attended.index_select(0, packed.reads) if last else attended
        total = attended + layer.mlp(attended)
    elif isinstance(layer, PackedLayer):
        total = layer.residual_sum(states, packed, last)
    else:
        attended = layer.attend(states, packed, reads_only=last)
        total = attended + layer.mlp(attended)
    if added and last:
        total = total + torch.zeros_like(states).index_add(0, *added).index_select(0, packed.reads)
    elif added:
        total = total.index_add(0, *added)
    return cast(Tensor, layer.output_norm(total))
