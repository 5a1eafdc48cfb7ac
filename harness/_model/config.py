"""Reads settings to which architectures give different names."""

from collections.abc import Sequence
from typing import Any

_LONGEST = 2048
"""The most tokens in a row of a model that states no limit."""


def hidden_dropout(config: Any) -> float:
    names = ("hidden_dropout_prob", "resid_pdrop", "hidden_dropout", "mlp_dropout", "dropout")
    return float(_first(config, names, 0))


def attention_dropout(config: Any) -> float:
    names = ("attention_probs_dropout_prob", "attn_pdrop", "attention_dropout")
    return float(_first(config, names, 0))


def norm_epsilon(config: Any) -> float:
    names = ("layer_norm_eps", "layer_norm_epsilon", "norm_eps", "rms_norm_eps")
    return float(_first(config, names, 1e-5))


def feed_forward(config: Any) -> tuple[int, str]:
    """Its width, and the name of its activation."""
    widths = ("intermediate_size", "hidden_dim", "n_inner", "ffn_dim")
    functions = ("hidden_act", "hidden_activation", "activation", "activation_function")
    return _first(config, widths, 4 * config.hidden_size), _first(config, functions, "gelu")


def window(config: Any) -> int | None:
    """How far some layers' attention reaches, if that is limited."""
    return _first(config, ("sliding_window", "window_size", "attention_chunk_size"), 0) or None


def max_length(stock: Any) -> int:
    stated = _first(stock.config.get_text_config(), ("max_position_embeddings", "max_seq_len"), 0)
    positions = getattr(getattr(stock, "embeddings", None), "position_embeddings", None)
    # As in RoBERTa, positions may count from after the padding token's id.
    padding = getattr(positions, "padding_idx", None)
    return int(stated - (0 if padding is None else padding + 1)) if stated > 0 else _LONGEST


def _first(config: Any, names: Sequence[str], otherwise: Any) -> Any:
    values = (getattr(config, name, None) for name in names)
    return next((value for value in values if isinstance(value, int | float | str)), otherwise)
