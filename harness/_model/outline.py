"""What a plan takes from a model's config, before any weights are fetched."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._contracts.models import Model
from .config import max_length
from .families import FAMILIES
from .files import check_config

_SMALL = 20_000_000
"""Parameters in the layers. MiniLM has half as many, and DistilBERT twice as many."""


@dataclass(frozen=True, kw_only=True)
class Outline:
    decoder: bool
    max_length: int
    is_small: bool
    """Whether it needs a higher learning rate than a model of BERT's size."""


def outline_of(model: Model, config: Mapping[str, Any]) -> Outline:
    decoder, family = check_config(model, config), FAMILIES.get(config.get("model_type", ""))
    if family and not decoder:  # Without transformers, which takes seconds to import.
        layers = config.get("num_hidden_layers") or config.get("n_layers", 12)
        hidden = config.get("hidden_size") or config.get("dim", 768)
        unused = config.get("pad_token_id", 1) + 1 if family.positions_follow_padding else 0
        length = config.get("max_position_embeddings", 512) - unused
    else:
        from .architecture import Architecture

        body = Architecture(config).skeleton.base_model
        text, length = body.config.get_text_config(), max_length(body)
        layers, hidden = text.num_hidden_layers, text.hidden_size
    return Outline(decoder=decoder, max_length=length, is_small=12 * layers * hidden**2 < _SMALL)
