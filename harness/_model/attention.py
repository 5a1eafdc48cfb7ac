"""A stock model's attention, over rows that lie end to end and over an injector's memory.

To run without padding, a model is given each token as a sequence of its own, with its position.
Only attention mixes tokens, and transformers lets us supply that function: it gathers the tokens
into their rows and calls the model's own. The masks follow the model's own rules too, so sliding
windows, soft-capping and sinks need no code here.
"""

import copy
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import bidirectional_mask_function, causal_mask_function

from .._contracts.nn.backbone import Memory
from .._contracts.nn.rows import Packed, indices
from .batching import Tree, visible_in

_PREFIX, _STEP = "harness_", "harness_step"
_LONGEST_BY_PRODUCTS = 320
"""In tokens. The weights of longer rows would take too much memory."""
_MOST_KEYS_BY_PRODUCTS = 128
"""In decoding, since a product first copies the cache's keys and values."""
_HARMLESS = ("position_ids", "cache_position", "s_aux")
"""Tensors for the attention function that it ignores, or that are the same for every token."""


class NeedsPaddingError(Exception):
    """The model does something that rows which lie end to end do not allow."""


@dataclass(frozen=True)
class Sequences:
    """The rows of one pass, or its trees of rows."""

    packed: Packed
    trees: Sequence[Tree] = ()
    """What each packed row stands for, if any of them branches."""
    kept: list[Sequence[Tensor]] | None = None
    """If it is given, it is filled with each layer's keys and values, `[tokens, heads, size]`."""

    @cached_property
    def positions(self) -> Tensor:
        """Each token's position in its own row."""
        if not self.trees:
            return cast(Tensor, self.packed.positions)
        ordered = [self.trees[index].positions for index in self.packed._order]
        return indices(np.concatenate(ordered), self.packed.ids.device)


_SEQUENCES: ContextVar[Sequences] = ContextVar("sequences")


@contextmanager
def attending(config: Any, sequences: Sequences | None) -> Iterator[None]:
    """The model attends within these sequences, which lie end to end, or with None as usual."""
    earlier = config._attn_implementation
    wanted = ("" if sequences is None else _PREFIX) + earlier.removeprefix(_PREFIX)
    token = None if sequences is None else _SEQUENCES.set(sequences)
    config._attn_implementation = wanted
    try:
        yield
    finally:
        config._attn_implementation = earlier
        if token:
            _SEQUENCES.reset(token)


@dataclass
class _Mask:
    """Stands for one of the model's masks. The model hands it on to the attention function."""

    sequences: Sequences
    rule: Callable[..., Any]
    """Whether a query sees a key, by their row, head and positions."""
    is_eager: bool
    _made: dict[torch.dtype, list[Tensor | None]] = field(default_factory=dict)

    def allowed(self, positions: Tensor) -> Tensor:
        """`[rows, 1, width, width]`, given `[rows, 1, width, 1]`."""
        first = positions.new_zeros(1, 1, 1, 1)
        square = (*positions.shape[:-1], positions.shape[-2])
        allowed: Tensor = self.rule(first, first, positions, positions.mT)
        return allowed.expand(square)

    def by_block(self, dtype: torch.dtype) -> list[Tensor | None]:
        """An additive mask for each block of rows, or None where the kernel needs none."""
        if dtype not in self._made:
            self._made[dtype] = [
                m if m is None else m.float().log().to(dtype) for m in self._make()
            ]
        return self._made[dtype]

    def _make(self) -> Iterator[Tensor | None]:
        packed, trees = self.sequences.packed, self.sequences.trees
        blocks = packed._tokens
        # Padding has position 0, so it sees a row's first token, and no softmax is over nothing.
        positions = blocks.split(blocks.pad(self.sequences.positions)[:, None, None])
        for group, own, real in zip(packed._groups, positions, blocks.masks, strict=True):
            members = [trees[index] for index in packed._order[group]] if trees else []
            if any(tree.branches for tree in members):
                yield self.allowed(own) & visible_in(members, own.device)
            elif self.rule is causal_mask_function and not self.is_eager:
                yield None  # Padding comes after all that is read.
            elif real is None:
                yield None if self.rule is bidirectional_mask_function else self.allowed(own)
            else:
                yield self.allowed(own) & real[:, None, None]


def _make_mask(
    *, mask_function: Callable[..., Any], config: Any, use_vmap: bool = False, **_: object
) -> _Mask:
    if use_vmap:  # The rule is the model's own, and may depend on more than positions.
        raise NeedsPaddingError
    return _Mask(_SEQUENCES.get(), mask_function, config._attn_implementation.endswith("eager"))


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    """Takes `[tokens, heads, 1, size]`, and gives `[tokens, 1, heads, size]`."""
    mask, remembered = attention_mask, getattr(module, "harness_memory", None)
    if remembered and not isinstance(mask, _Mask):
        return _attend_remembering(module, (query, key, value), mask, *remembered, **options), None
    unknown = (v for name, v in options.items() if name not in _HARMLESS)
    if not isinstance(mask, _Mask) or key.shape[2] != 1 or any(map(torch.is_tensor, unknown)):
        raise NeedsPaddingError
    packed, text = mask.sequences.packed, [part.squeeze(2) for part in (query, key, value)]
    if mask.sequences.kept is not None:
        mask.sequences.kept.append(text[1:])
    if remembered:
        memory, [given] = remembered
        visible = mask.allowed(packed.pad(packed.positions)[:, None, :, None])
        visible = visible & packed.real[:, None, None]
        text, inputs = [packed.pad(x).transpose(1, 2) for x in text], [packed.pad(given[:, 0])]
        mixed = _attend_remembering(module, text, visible, memory, inputs, **options)
        return packed.unpad(mixed)[:, None], None

    own = AttentionInterface()["sdpa"]
    if mask.is_eager:
        own = sys.modules[type(module).__module__].eager_attention_forward
    blocks, options = packed._tokens, options | {"is_causal": mask.rule is causal_mask_function}
    each = zip(
        *(blocks.split(blocks.pad(x)) for x in text), mask.by_block(query.dtype), strict=True
    )
    is_plain = not (mask.is_eager or options.get("dropout")) and query.requires_grad

    def attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None) -> Tensor:
        if is_plain and _products_are_faster(q):
            return _by_products(q, k, v, bias, options.get("scaling"), causal=options["is_causal"])
        return cast(Tensor, own(module, q, k, v, bias, **options)[0])

    parts = [attend(*block).flatten(0, 1) for block in each]
    return blocks.unpad(torch.cat(parts) if len(parts) > 1 else parts[0])[:, None], None


def _products_are_faster(query: Tensor) -> bool:
    """A CPU's fused kernel is slow in bf16 for a single query, and in the backward pass."""
    is_half = query.device.type == "cpu" and torch.is_autocast_enabled("cpu")
    return is_half and query.shape[2] <= _LONGEST_BY_PRODUCTS


def _by_products(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scale: float | None,
    *,
    causal: bool = False,
) -> Tensor:
    """Takes `[rows, heads, tokens, size]`, and gives `[rows, tokens, heads, size]`."""
    rows, heads, tokens, size = query.shape
    grouped = (query * (scale or size**-0.5)).reshape(rows, key.shape[1], -1, size)
    logits = (grouped @ key.mT).view(rows, heads, tokens, -1).float()
    if mask is not None:
        logits = logits + (mask.float().log() if mask.dtype == torch.bool else mask)
    elif causal:
        logits = logits + logits.new_full((tokens, tokens), -torch.inf).triu(1)
    mixed = logits.softmax(-1).view(*grouped.shape[:3], -1) @ value
    return mixed.view(rows, heads, tokens, -1).transpose(1, 2)


def _attend_one_token(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **options: Any
) -> tuple[Tensor, None]:
    """The heads that share a key head ask as its tokens would, so that no key is repeated."""
    (rows, heads, _, size), scale = query.shape, options.get("scaling")
    if key.shape[2] <= _MOST_KEYS_BY_PRODUCTS and _products_are_faster(query):
        return _by_products(query, key, value, attention_mask, scale), None
    grouped = query.reshape(rows, key.shape[1], -1, size)
    mixed = scaled_dot_product_attention(grouped, key, value, attention_mask, scale=scale)
    return mixed.reshape(rows, 1, heads, -1), None


@contextmanager
def attending_stepwise(config: Any, *, enabled: bool) -> Iterator[None]:
    """For a step of decoding, in which each row has one new token."""
    earlier = config._attn_implementation
    config._attn_implementation = _STEP if enabled and earlier == "sdpa" else earlier
    try:
        yield
    finally:
        config._attn_implementation = earlier


def _mask_of_step(**options: Any) -> Any:
    """transformers would look whether there is any padding, which waits for a GPU."""
    return AttentionMaskInterface()["sdpa"](**options | {"allow_is_causal_skip": False})


AttentionInterface.register(_STEP, _attend_one_token)
AttentionMaskInterface.register(_STEP, _mask_of_step)
for _name in ("sdpa", "eager"):
    AttentionInterface.register(_PREFIX + _name, _attend)
    AttentionMaskInterface.register(_PREFIX + _name, _make_mask)


def attend_with_memory(
    text: Sequence[Tensor],
    mask: Tensor,
    memory: Memory,
    given: Tensor,
    rate: float,
    scale: float | None = None,
) -> Tensor:
    """`text` is the queries, keys and values, each `[rows, heads, tokens, size]` as the result is.

    `mask` is additive, and `given` is the attention's input, `[rows, tokens, hidden]`.
    """
    queries, keys, values = text
    rows, heads, tokens, size = queries.shape
    asked, more_keys, more_values = (
        part.unflatten(-1, (heads, size)).transpose(1, 2)
        for part in (memory.query(given), memory.keys, memory.values)
    )
    scale = scale or size**-0.5
    logits = (asked @ more_keys.mT).float() * scale + memory.bias[:, None, None]
    # The memory has queries of its own, so its logits go in through the mask, beside keys of zero.
    return scaled_dot_product_attention(
        queries,
        torch.cat([keys, torch.zeros_like(more_keys, dtype=keys.dtype)], dim=2),
        torch.cat([values, more_values.to(values.dtype)], dim=2),
        torch.cat([mask.float().expand(rows, heads, tokens, tokens), logits], dim=-1),
        dropout_p=rate,
        scale=scale,
    )


@contextmanager
def remembering(attention: Any, query: nn.Module, memory: Memory) -> Iterator[None]:
    """One stock attention module also attends to the memory. `query` is its query projection."""
    config, inputs = attention.config, list[Tensor]()
    attention.config = copy.copy(config)
    attention.config._attn_implementation = f"{_PREFIX}sdpa"
    attention.harness_memory = (memory, inputs)
    try:
        with query.register_forward_pre_hook(lambda _, given: inputs.append(given[0])):
            yield
    finally:
        attention.config = config
        del attention.harness_memory


def _attend_remembering(
    module: Any,
    text: Sequence[Tensor],
    mask: Tensor | None,
    memory: Memory,
    inputs: Sequence[Tensor],
    dropout: float = 0.0,
    scaling: float | None = None,
    **_: object,
) -> Tensor:
    """On padded rows. It gives `[rows, tokens, heads, size]`."""
    (queries, keys, values), [given] = text, inputs
    if mask is None:  # transformers leaves out a mask that hides nothing, or only the future.
        mask = queries.new_ones(queries.shape[2], queries.shape[2], dtype=torch.bool)
        mask = mask.tril() if module.is_causal else mask
    mask = mask.float().log() if mask.dtype == torch.bool else mask
    # Grouped key heads are repeated first, since the memory has a key for every query head.
    keys, values = (x.repeat_interleave(queries.shape[1] // x.shape[1], 1) for x in (keys, values))
    mixed = attend_with_memory((queries, keys, values), mask, memory, given, dropout, scaling)
    return mixed.transpose(1, 2).contiguous()
