"""A faster path for BERT's family: its stock weights in layers of our own, which no plugin sees.

Unlike the stock layers, these compute only the tokens that are read in the last layer, draw cheap
dropout masks on a CPU, and cast their weights together on a GPU. Kept models store the weights by
the names of the attributes here.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from .._contracts.nn.backbone import Added, Backbone, Memory, Steps
from .._contracts.nn.rows import Blocks, Layout, Packed, Row
from .._contracts.nn.tokenizer import Tokenizer
from .architecture import feed_forward, first_position
from .attention import attend_with_memory
from .batching import across_devices, in_pieces, over_budget, recomputed
from .casting import cast_together, has_hooks, is_plain_linear, trains_in_half_precision
from .files import Family

_LEVELS = 1 << 16


class BertBackbone(Backbone):
    def __init__(self, stock: Any, family: Family, tokenizer: Tokenizer) -> None:
        super().__init__()
        config, embeddings = stock.config, stock.embeddings
        self.tokenizer = tokenizer
        self.words = embeddings.word_embeddings
        self.positions: nn.Embedding = embeddings.position_embeddings
        self.types: nn.Embedding | None = getattr(embeddings, "token_type_embeddings", None)
        self.embedding_norm: nn.LayerNorm = embeddings.LayerNorm
        self.dropout = Dropout(getattr(config, family.hidden_dropout))
        self._layers = nn.ModuleList(
            _Layer(layer, family, config) for layer in attrgetter(family.layers)(stock)
        )
        self._first_position = first_position(stock)
        self.depth, self.hidden_size = len(self._layers), config.hidden_size
        self.heads, self.norm_epsilon = config.num_attention_heads, self.embedding_norm.eps
        self.attention_dropout = getattr(config, family.attention_dropout)
        self.feed_forward_size, self.activation = feed_forward(config)
        self.max_length = config.max_position_embeddings - self._first_position

    def layer_modules(self) -> list[nn.Module]:
        return list(self._layers)

    def _keep_layers(self, count: int) -> None:
        del self._layers[count:]

    def forward(self, rows: Sequence[Row]) -> Tensor:
        return self.in_groups(partial(across_devices, self._read_rows), rows)

    def in_groups(self, read: Callable[[Sequence[Row]], Tensor], rows: Sequence[Row]) -> Tensor:
        return in_pieces(read, rows)

    def run(
        self, packed: Packed, steps: Steps | None = None, words: Tensor | None = None
    ) -> Tensor:
        # A plugin's hook sees every token, as it does on other models.
        shortcut = not any(map(has_hooks, self._layers[-1].modules()))
        with self._autocast():
            states, steps = self._embed(packed, words), steps or Steps()
            for index, layer in enumerate(self._layers):
                states = steps.before(index, states)
                compute = partial(
                    layer,
                    packed=packed,
                    added=steps.added(index, states),
                    memory=steps.memory(index),
                    reads_only=shortcut and index == self.depth - 1,
                )
                large = over_budget(len(states))
                states = recomputed(compute, states) if large else compute(states)
        return (states if shortcut else states.index_select(0, packed.reads)).float()

    def _embed(self, packed: Packed, words: Tensor | None) -> Tensor:
        states = (self.words(packed.ids) if words is None else words).float()
        if self.types is not None:
            # RoBERTa has one token type for both segments.
            states = states + self.types(packed.types.clamp(max=self.types.num_embeddings - 1))
        states = states + self.positions(packed.positions + self._first_position)
        return cast(Tensor, self.dropout(self.embedding_norm(states)))


class _Layer(nn.Module):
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

    def forward(
        self,
        states: Tensor,
        packed: Packed,
        added: Added | None,
        memory: Memory | None,
        reads_only: bool,
    ) -> Tensor:
        """`[tokens, hidden]`, or `[reads, hidden]` with `reads_only`."""
        attending = states.index_select(0, packed.reads) if reads_only else states
        project, output, expand, contract = self._products(states, reads_only or bool(memory))
        layout = packed._layout(reads_only=reads_only)
        rate = self._attention_rate if self.training else 0
        if memory:
            mixed = self._attend_with(memory, states, packed, rate)
            attended = self.attention_norm(states + self._dropout(output(mixed)))
            attended = attended.index_select(0, packed.reads) if reads_only else attended
        else:
            if project:  # Stacked, they are padded just once.
                stacked = project(states).unflatten(-1, (3, self.heads, -1))
                q, k, v = layout.keys.pad(stacked).unbind(1)
            else:
                q = layout.queries.pad(self._by_head(self.query(attending)))
                k, v = (layout.keys.pad(self._by_head(f(states))) for f in (self.key, self.value))
            mixed = _attend(q, k, v, layout, rate).flatten(1)
            attended = self.attention_norm(attending + self._dropout(output(mixed)))
        total = attended + self.mlp[3](contract(self.mlp[1](expand(attended))))
        if added and reads_only:
            values = added.values.to(total.dtype)
            terms = total.new_zeros(states.shape).index_add(0, added.tokens, values)
            total = total + terms.index_select(0, packed.reads)
        elif added:
            total = total.index_add(0, added.tokens, added.values.to(total.dtype))
        return cast(Tensor, self.output_norm(total))

    def _products(self, states: Tensor, separate: bool) -> list[Any]:
        """Query, key and value as one product or None, and then the other three projections.

        Training in half precision casts them together, unless a plugin has changed one of them.
        """
        others, stacked = [self.attention_output, self.mlp[0], self.mlp[2]], self._qkv
        if not (trains_in_half_precision(states) and all(map(is_plain_linear, others))):
            return [None, *others]
        groups: list[tuple[nn.Module, ...]] = [(module,) for module in others]
        if separate or not all(map(is_plain_linear, stacked)):
            return [None, *cast_together(groups, states.device)]
        return cast_together([stacked, *groups], states.device)

    @property
    def _qkv(self) -> tuple[nn.Module, ...]:
        return self.query, self.key, self.value

    def _by_head(self, projected: Tensor) -> Tensor:
        return torch.unflatten(projected, -1, (self.heads, -1))

    def _attend_with(self, memory: Memory, states: Tensor, packed: Packed, rate: float) -> Tensor:
        q, k, v = (self._by_head(packed.pad(f(states))).transpose(1, 2) for f in self._qkv)
        mask = packed.real[:, None, None].float().log()
        mixed = attend_with_memory((q, k, v), mask, memory, packed.pad(states), rate)
        return packed.unpad(mixed.transpose(1, 2).flatten(2))


def _attend(q: Tensor, k: Tensor, v: Tensor, layout: Layout, rate: float) -> Tensor:
    """All are `[places, heads, size]`. `rate` is the dropout on the weights."""
    if rate and q.device.type == "cpu" and all(real is None for real in layout.keys.masks):
        # The fused CPU kernel has no dropout. Products this short are faster in fp32.
        with torch.autocast("cpu", enabled=False):
            scaled = q.float() * q.shape[-1] ** -0.5
            apply: Callable[..., Tensor] = _WithDropout.apply
            mixed = apply(scaled, k.float(), v.float(), layout, rate).to(v.dtype)
    else:
        blocks = zip(
            layout.queries.split(q), layout.keys.split(k), layout.keys.split(v), strict=True
        )
        parts = [
            scaled_dot_product_attention(*block, mask, dropout_p=rate).transpose(1, 2).flatten(0, 1)
            for block, mask in zip(blocks, layout.keys.biases(v.dtype), strict=True)
        ]
        mixed = torch.cat(parts) if len(parts) > 1 else parts[0]
    return layout.queries.unpad(mixed)


class _WithDropout(torch.autograd.Function):
    """`dropout(softmax(q kᵀ)) v`. Autograd's records per block would cost as much again."""

    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, layout: Layout, rate: float) -> Tensor:
        qs, ks, vs = _batched(q, layout.queries), _batched(k, layout.keys), _batched(v, layout.keys)
        weights = [a.bmm(b.mT).softmax(-1) for a, b in zip(qs, ks, strict=True)]
        sizes = [block.numel() for block in weights]
        masks = cheap_mask((sum(sizes),), rate, q.dtype).split(sizes)
        kept = [block * mask.view_as(block) for block, mask in zip(weights, masks, strict=True)]
        ctx.layout = layout
        ctx.save_for_backward(*qs, *ks, *vs, *weights, *kept)
        return _joined(list(map(torch.bmm, kept, vs)), layout.queries)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, saved = ctx.layout.queries, ctx.layout.keys, ctx.saved_tensors
        dq, dk, dv = [], [], []
        for block, gradient in enumerate(_batched(gradients[0], queries)):
            q, k, v, weights, kept = saved[block :: len(keys.shapes)]
            d_scores = gradient.bmm(v.mT).mul_(kept)
            d_scores.addcmul_(weights, d_scores.sum(-1, keepdim=True), value=-1)  # Through softmax.
            dq.append(d_scores.bmm(k))
            dk.append(d_scores.mT.bmm(q))
            dv.append(kept.mT.bmm(gradient))
        return _joined(dq, queries), _joined(dk, keys), _joined(dv, keys), None, None


def _batched(padded: Tensor, blocks: Blocks) -> list[Tensor]:
    """Each block as `[rows × heads, width, size]`."""
    return [block.flatten(0, 1) for block in blocks.split(padded)]


def _joined(parts: Sequence[Tensor], blocks: Blocks) -> Tensor:
    """The inverse of `_batched`."""
    heads = len(parts[0]) // blocks.shapes[0][0]
    padded = parts[0].new_empty(sum(blocks.sizes), heads, parts[0].shape[-1])
    for place, part in zip(blocks.split(padded), parts, strict=True):
        place.copy_(part.view_as(place))
    return padded


def cheap_mask(shape: tuple[int, ...], rate: float, dtype: torch.dtype) -> Tensor:
    """Zero with probability `rate`, and otherwise what makes the mean 1."""
    count, dropped = math.prod(shape), round(rate * _LEVELS)
    # NumPy draws several times faster. torch seeds it, so that torch's state replays a mask.
    source = np.random.SFC64(int(torch.randint(1 << 62, ())))
    # One 64-bit draw decides four values.
    levels = source.random_raw((count + 3) // 4).view(np.int16)[:count].reshape(shape)
    keep = torch.from_numpy((levels >= dropped - _LEVELS // 2).view(np.uint8))
    return keep.to(dtype).mul_(_LEVELS / (_LEVELS - dropped))


def dropout(values: Tensor, rate: float) -> Tensor:
    if rate == 0:
        return values
    if values.device.type != "cpu":
        return nn.functional.dropout(values, rate)
    return values * cheap_mask(values.shape, rate, values.dtype)


class Dropout(nn.Module):
    """Its masks are cheap on a CPU, where drawing torch's can cost more than the layer."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.rate if self.training else 0)
