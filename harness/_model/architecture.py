"""What can be known of any transformers model from its config, before it has weights."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import torch
import transformers
from torch import nn
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.models.auto import modeling_auto
from transformers.pytorch_utils import Conv1D

from .._contracts.errors import summarise
from .._contracts.models import ModelInfo
from .._contracts.nn.roles import find_projections, weight_matrix

_LONGEST = 2048
"""The most tokens in a row of a model that states no limit."""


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
                self.config: Any = transformers.CONFIG_MAPPING[str(kind)].from_dict(
                    decoded | attention_options(values)
                )
        except Exception as error:  # Each config class validates in its own way.
            raise UnsupportedError(f"its config.json is not valid ({summarise(error)}).") from error
        masked = kind in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        causal = kind in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        # A decoder that also reads images may be listed only as such. Its text model is used.
        self._is_for_images = not (causal or masked) and (
            kind in modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
            and self.config.get_text_config().model_type
            in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        )
        causal |= self._is_for_images
        self.decoder = causal and (not masked or bool(values.get("is_decoder")))
        advice = "Use a text encoder, such as BERT, or a decoder, such as GPT-2."
        if self.config.is_encoder_decoder:
            raise UnsupportedError(f"it is a {kind}, which is an encoder-decoder. {advice}")
        if not (masked or causal):
            raise UnsupportedError(f"it is a {kind}, which is no language model. {advice}")

    @property
    def auto_class(self) -> Any:
        """The class that holds the model together with its language-model head."""
        if self._is_for_images:
            return transformers.AutoModelForImageTextToText
        return (
            transformers.AutoModelForCausalLM if self.decoder else transformers.AutoModelForMaskedLM
        )

    @cached_property
    def skeleton(self) -> Any:
        """The model's modules, with no memory behind their weights."""
        with quietly(), torch.device("meta"):
            return self.auto_class.from_config(self.config)

    @property
    def parameters(self) -> tuple[int, int]:
        """How many it has, and how many of those are in the linear modules of its layers."""
        modules = (m for layer in find_layers(self.skeleton.base_model) for m in layer.modules())
        linear = {module.weight for module in modules if isinstance(module, nn.Linear | Conv1D)}
        return self.skeleton.num_parameters(), sum(weight.numel() for weight in linear)

    @property
    def info(self) -> ModelInfo:
        text, body = self.config.get_text_config(), self.skeleton.base_model
        layers = find_layers(body)
        found = [find_projections(layer, "query").values() for layer in layers]
        queries, widths = (
            list(map(len, found)),
            {weight_matrix(q).shape for own in found for q in own},
        )
        # Gemma 3n passes several streams of states from layer to layer.
        steps = bool(layers) and getattr(text, "altup_num_inputs", 1) == 1
        # Only such a model lets its attention be replaced by a function that is given to it.
        pluggable = body._supports_attention_backend and body.config._attn_implementation == "sdpa"
        return ModelInfo(
            model_type=self.config.model_type,
            layers=text.num_hidden_layers,
            hidden_size=text.hidden_size,
            decoder=self.decoder,
            steps=steps,
            projections=any(queries),
            mlp=bool(layers) and all(find_projections(layer, "mlp_output") for layer in layers),
            memory=steps and pluggable and set(queries) == {1} and len(widths) == 1,
            prefix=bool(layers) and all(queries),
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


def attention_options(config: Mapping[str, Any]) -> dict[str, str]:
    """Some versions of transformers choose a fused kernel that drops the cap on the logits."""
    return {"attn_implementation": "eager"} if config.get("attn_logit_softcapping") else {}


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


# Architectures give these settings different names.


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


def plain_length(config: Any) -> int | None:
    """The length beyond which a model treats positions in another way, if it states one.

    Llama 4 then scales its queries, and LongRoPE changes the frequencies of all rows in the pass.
    """
    rope = getattr(config, "rope_parameters", None) or {}
    kinds = [rope, *(part for part in rope.values() if isinstance(part, dict))]
    stated = [kind.get("original_max_position_embeddings") for kind in kinds]
    return min(filter(None, [*stated, getattr(config, "floor_scale", 1) - 1]), default=None)


def first_position(stock: Any) -> int:
    """As in RoBERTa, positions may count from after the padding token's id."""
    positions = getattr(getattr(stock, "embeddings", None), "position_embeddings", None)
    padding: int | None = getattr(positions, "padding_idx", None)
    return 0 if padding is None else padding + 1


def max_length(stock: Any) -> int:
    stated = _first(stock.config.get_text_config(), ("max_position_embeddings", "max_seq_len"), 0)
    return int(stated) - first_position(stock) if stated > 0 else _LONGEST


def _first(config: Any, names: Sequence[str], otherwise: Any) -> Any:
    values = (getattr(config, name, None) for name in names)
    return next((value for value in values if isinstance(value, int | float | str)), otherwise)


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
