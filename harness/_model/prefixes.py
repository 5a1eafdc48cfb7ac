"""The keys and values of tokens that stand before a decoder's rows, in transformers' forms."""

from collections.abc import Callable, Sequence
from functools import cache
from inspect import signature
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, DynamicLayer

from .._contracts.nn.backbone import Prefix
from .._contracts.nn.rows import indices
from .._contracts.nn.tokenizer import Tokens


@cache
def arguments_of(function: Callable[..., Any]) -> frozenset[str]:
    return frozenset(signature(function).parameters)


def cache_keyword(stock: Any) -> str:
    """transformers has renamed it."""
    return "cache" if "cache" in arguments_of(type(stock).forward) else "past_key_values"


def read_prefix(stock: Any, rows: Sequence[Tokens]) -> Prefix:
    device, own = stock.get_input_embeddings().weight.device, DynamicCache()
    with torch.no_grad():
        read_on(stock, *padded_left(rows, device), own)
    layers: list[Any] = own.layers
    keys, values = ([getattr(layer, part) for layer in layers] for part in ("keys", "values"))
    return Prefix(keys, values, list(map(len, rows)))


def as_cache(prefix: Prefix, rows: int, layer: type[DynamicLayer] = DynamicLayer) -> Any:
    own: Any = DynamicCache()
    own.layers = [layer() for _ in prefix.keys]
    for each, *parts in zip(own.layers, prefix.keys, prefix.values, strict=True):
        each.update(*(part.expand(rows, -1, -1, -1) for part in parts))
    return own


def prefix_mask(prefix: Prefix, rows: int) -> Tensor:
    """`[rows, tokens]`, which is 0 for padding."""
    width = prefix.keys[0].shape[2]
    mask = [[0] * (width - length) + [1] * length for length in prefix.lengths]
    return indices(mask, prefix.keys[0].device).expand(rows, -1)


def padded_left(rows: Sequence[Tokens], device: torch.device) -> tuple[Tensor, Tensor]:
    width = max(map(len, rows))
    ids = indices([(0,) * (width - len(row)) + row for row in rows], device)
    return ids, indices([[0] * (width - len(row)) + [1] * len(row) for row in rows], device)


def read_on(stock: Any, ids: Tensor, mask: Tensor, earlier: Any) -> tuple[Tensor, Any]:
    """The last states, and the cache with these tokens in it."""
    positions, keyword = (mask.cumsum(1) - 1).clamp(min=0), cache_keyword(stock)
    # The residual stream is in fp32, as in every other pass.
    with stock.get_input_embeddings().register_forward_hook(lambda _, __, given: given.float()):
        output = stock(
            input_ids=ids,
            attention_mask=mask,
            position_ids=positions[:, -ids.shape[1] :],
            use_cache=True,
            **{keyword: earlier},
        )
    return output.last_hidden_state[:, -1].float(), output[keyword]
