"""What can be known of any transformers model from its config, before it has weights."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
import transformers
from torch import nn
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.models.auto import modeling_auto

from .._contracts.errors import summarise
from .._contracts.models import ModelInfo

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


class UnsupportedError(Exception):
    """Why a model cannot be used, as a sentence about "it"."""


class Architecture:
    """A text encoder or decoder that transformers' auto classes know."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        kind = values.get("model_type")
        if kind not in transformers.CONFIG_MAPPING:
            raise UnsupportedError(
                f"transformers {transformers.__version__} does not know its model type, {kind}, "
                "and the harness runs no remote code. A later transformers may know it."
            )
        try:
            # JSON has no infinity, so transformers saves one as {"__float__": "Infinity"}.
            decoded = json.loads(json.dumps(dict(values)), object_hook=_special_float)
            with quietly():
                self.config: Any = transformers.CONFIG_MAPPING[str(kind)].from_dict(decoded)
        except Exception as error:  # Each config class validates in its own way.
            raise UnsupportedError(f"its config.json is not valid ({summarise(error)}).") from error
        masked = kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        causal = kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        self.decoder = causal and (not masked or bool(values.get("is_decoder")))
        advice = "Use a text encoder, such as BERT, or a decoder, such as GPT-2."
        if self.config.is_encoder_decoder:
            raise UnsupportedError(f"it is a {kind}, which is an encoder-decoder. {advice}")
        if not (masked or causal):
            raise UnsupportedError(f"it is a {kind}, which is no language model. {advice}")
        if values.get("quantization_config"):
            raise UnsupportedError("its weights are quantised. Use the model in full precision.")

    @property
    def auto_class(self) -> Any:
        """The class that holds the model together with its language-model head."""
        return (
            transformers.AutoModelForCausalLM if self.decoder else transformers.AutoModelForMaskedLM
        )

    @cached_property
    def skeleton(self) -> Any:
        """The model's modules, with no memory behind their weights."""
        with quietly(), torch.device("meta"):
            return self.auto_class.from_config(self.config)

    @property
    def info(self) -> ModelInfo:
        text, body = self.config.get_text_config(), self.skeleton.base_model
        layers = find_layers(body)
        queries = [len(find_projections(layer, "query")) for layer in layers]
        # Only such a model lets its attention be replaced by a function that is given to it.
        pluggable = body._supports_attention_backend and body.config._attn_implementation == "sdpa"
        return ModelInfo(
            model_type=self.config.model_type,
            layers=text.num_hidden_layers,
            hidden_size=text.hidden_size,
            decoder=self.decoder,
            packed=False,
            steps=bool(layers),
            projections=any(queries),
            memory=pluggable and set(queries) == {1},
        )

    def has_vocabulary_head(self, tensors: Collection[str]) -> bool:
        """Whether each part of the head is among the saved tensors, or tied to the embeddings."""
        if type(self.skeleton).__name__ in (self.config.architectures or ()):
            return True  # Its tensors may have older names, which loading translates.
        in_base = set(self.skeleton.base_model.parameters())
        saved = {name.partition(".")[0] for name in tensors}
        return all(
            name in saved or set(part.parameters()) <= in_base
            for name, part in self.skeleton.named_children()
        )


def _special_float(value: dict[str, Any]) -> Any:
    return float(value["__float__"]) if value.keys() == {"__float__"} else value


def find_layers(stock: Any) -> list[nn.Module]:
    """The transformer layers, or none if the model does not keep them as modules of their own.

    ALBERT has a single one, which it calls for every layer.
    """
    depth = stock.config.get_text_config().num_hidden_layers
    # transformers names the class whose outputs are the model's hidden states.
    recorded = (getattr(stock, "_can_record_outputs", None) or {}).get("hidden_states")
    for kind in (recorded, GradientCheckpointingLayer):
        if isinstance(kind, type):
            layers: list[Any] = [module for module in stock.modules() if isinstance(module, kind)]
            if len(layers) in (1, depth):
                return layers
    lists = [m for m in stock.modules() if isinstance(m, nn.ModuleList) and len(m) == depth]
    return list(lists[0]) if len(lists) == 1 else []


@contextmanager
def quietly() -> Iterator[None]:
    """transformers lists every unused weight; loading checks the ones that matter."""
    log = transformers.logging
    level, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(level)
        if bars:
            log.enable_progress_bar()
