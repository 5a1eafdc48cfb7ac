"""Finds the linear layers that give a stock layer's queries, keys and values."""

from typing import Any

import torch
from torch import nn

_SEPARATE = {
    "query": ("query", "q_proj", "q_lin", "query_proj", "q"),
    "key": ("key", "k_proj", "k_lin", "key_proj", "k"),
    "value": ("value", "v_proj", "v_lin", "value_proj", "v"),
}
_STACKED = ("Wqkv", "c_attn", "qkv_proj")
"""One layer gives all the queries, then the keys, then the values."""
_BY_HEAD = ("query_key_value",)
"""One layer gives each head's query, key and value in turn."""


def find_projections(model: nn.Module, role: str) -> dict[str, nn.Module]:
    """By their names in `model`. A fused layer serves every role."""
    names = (*_SEPARATE[role], *_STACKED, *_BY_HEAD)
    return {
        name: module
        for name, module in model.named_modules()
        if name.rpartition(".")[2] in names and hasattr(module, "weight")
    }


def copy_query(layer: nn.Module, heads: int) -> nn.Linear:
    """A new linear layer that starts with the weights of this layer's query projection."""
    found: tuple[str, Any] = next(iter(find_projections(layer, "query").items()))
    name, module = found
    parent, _, leaf = name.rpartition(".")
    # GPT-2's Conv1D keeps its matrix transposed.
    parts = [module.weight if isinstance(module, nn.Linear) else module.weight.T, module.bias]
    if leaf in _BY_HEAD:
        parts = [
            p if p is None else p.unflatten(0, (heads, 3, -1))[:, 0].flatten(0, 1) for p in parts
        ]
    elif leaf in _STACKED:
        width = heads * getattr(layer.get_submodule(parent), "head_dim", 0) or len(parts[0]) // 3
        parts = [part if part is None else part[:width] for part in parts]
    weight, bias = parts
    query = nn.Linear(weight.shape[1], weight.shape[0], bias=bias is not None)
    with torch.no_grad():
        for parameter, value in zip(query.parameters(), parts, strict=False):
            parameter.copy_(value)
    return query
