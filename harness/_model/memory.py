"""Attention over the text and an injector's own keys and values, in one softmax."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from .._contracts.nn.backbone import Memory

_NAME = "harness_memory"


def attend_with_memory(
    text: tuple[Tensor, Tensor, Tensor],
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
    attention.config._attn_implementation = _NAME
    attention.harness_memory = (memory, inputs)
    try:
        with query.register_forward_pre_hook(lambda _, given: inputs.append(given[0])):
            yield
    finally:
        attention.config = config
        del attention.harness_memory


def _stock_attention(
    module: Any,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    **_: object,
) -> tuple[Tensor, None]:
    memory, [given] = module.harness_memory
    mask = attention_mask
    if mask is None:  # transformers leaves out a mask that hides nothing, or only the future.
        mask = queries.new_ones(queries.shape[2], queries.shape[2], dtype=torch.bool)
        mask = mask.tril() if module.is_causal else mask
    mask = mask.float().log() if mask.dtype == torch.bool else mask
    # Grouped key heads are repeated first, since the memory has a key for every query head.
    keys, values = (x.repeat_interleave(queries.shape[1] // x.shape[1], 1) for x in (keys, values))
    mixed = attend_with_memory((queries, keys, values), mask, memory, given, dropout, scaling)
    return mixed.transpose(1, 2).contiguous(), None


AttentionInterface.register(_NAME, _stock_attention)
