"""A layer's linear projections by their role, whatever an architecture calls them."""

import re
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn

from ..errors import unknown

Role = Literal["query", "key", "value", "attention_output", "mlp_input", "mlp_output"]

_STACKED = ("Wqkv", "c_attn", "qkv_proj")
"""One projection gives all the queries, then the keys, then the values."""
_BY_HEAD = ("query_key_value",)
"""One projection gives each head's query, key and value in turn."""
_FUSED = "|".join((*_STACKED, *_BY_HEAD))

# Each pattern matches the end of a module's name within its layer. The two sublayers may use the
# same names, as GPT-2's `c_proj`, ModernBERT's `Wo` and BERT's `dense` do.
_IN_ATTENTION, _IN_MLP = r".*(attention|attn).*\.", r"(?!.*(attention|attn))(.*\.)?"
_PATTERNS = {
    "query": rf"(.*\.)?(query|q_proj|q_lin|query_proj|q|{_FUSED})",
    "key": rf"(.*\.)?(key|k_proj|k_lin|key_proj|k|{_FUSED})",
    "value": rf"(.*\.)?(value|v_proj|v_lin|value_proj|v|{_FUSED})",
    "attention_output": (
        rf"attention_output|(.*\.)?o_proj|{_IN_ATTENTION}(out_proj|out_lin|c_proj|dense|Wo|o)"
    ),
    "mlp_input": (
        rf"{_IN_MLP}(gate_proj|up_proj|gate_up_proj|c_fc|fc1|fc_in|dense_h_to_4h|Wi|lin1|w1|w3|ffn"
        r"|input_linear|intermediate\.dense|mlp\.0)"
    ),
    "mlp_output": (
        rf"{_IN_MLP}(down_proj|c_proj|fc2|fc_out|dense_4h_to_h|Wo|lin2|w2|ffn_output"
        r"|output_linear|output\.dense|mlp\.2)"
    ),
}
_ROUTED_EXPERT = re.compile(r"(^|\.)experts\.")


def find_projections(layer: nn.Module, role: str) -> dict[str, nn.Module]:
    """By their names in the layer. A routed expert is left out, since most tokens skip it."""
    if role not in _PATTERNS:
        raise unknown("role", role, get_args(Role))
    return {
        name: module
        for name, module in layer.named_modules()
        if re.fullmatch(_PATTERNS[role], name)
        and getattr(getattr(module, "weight", None), "ndim", 0) == 2
        and not _ROUTED_EXPERT.search(name)
    }


def weight_matrix(projection: nn.Module) -> Tensor:
    """A projection's weight as `[outputs, inputs]`. Changing it in place changes the model."""
    # An adapter keeps the projection as its `base_layer`, and GPT-2's Conv1D is stored transposed.
    base: Any = getattr(projection, "base_layer", projection)
    weight: Tensor = base.weight
    return weight.T if type(base).__name__ == "Conv1D" else weight


def copy_query(layer: nn.Module, heads: int) -> nn.Linear:
    """A new linear layer that starts with the weights of this layer's query projection."""
    found: tuple[str, Any] = next(iter(find_projections(layer, "query").items()))
    name, module = found
    parent, _, leaf = name.rpartition(".")
    parts = [weight_matrix(module), module.bias]
    if state := getattr(parts[0], "quant_state", None):
        from bitsandbytes.functional import dequantize_4bit

        parts[0] = dequantize_4bit(parts[0].data, state)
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
