"""What a model's files say about it, before the model is built."""

import json
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._contracts.errors import HarnessError, summarise
from .._contracts.models import PICKLED_WEIGHTS, WEIGHTS, Model, ModelInfo
from .families import FAMILIES, Family

if TYPE_CHECKING:
    from .architecture import Architecture


@dataclass(frozen=True)
class ModelFiles:
    """The folder of a pretrained model."""

    folder: Path

    @cached_property
    def config(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "config.json").read_bytes()))

    @property
    def family(self) -> Family | None:
        """None for a model that runs on the general backbone."""
        return _family(self.config)

    @cached_property
    def architecture(self) -> "Architecture":
        from .architecture import Architecture

        return Architecture(self.config)

    @cached_property
    def info(self) -> ModelInfo:
        if self.family:  # Without transformers, which takes seconds to import.
            config = self.config  # DistilBERT has names of its own.
            return ModelInfo(
                model_type=config["model_type"],
                layers=config.get("num_hidden_layers") or config.get("n_layers", 12),
                hidden_size=config.get("hidden_size") or config.get("dim", 768),
            )
        return self.architecture.info

    @cached_property
    def tensors(self) -> list[str]:
        from safetensors import safe_open

        if not self.has_safetensors:
            return [name for path in self.folder.glob(PICKLED_WEIGHTS) for name in _unpickle(path)]
        names = []
        for path in self.folder.glob(WEIGHTS):
            with safe_open(path, framework="numpy") as file:
                names += file.keys()
        return names

    @property
    def has_safetensors(self) -> bool:
        return any(self.folder.glob(WEIGHTS))

    @property
    def heads(self) -> frozenset[str]:
        """Which of `pooler`, `vocabulary` and `next_sentence` were saved with the model."""
        if (family := self.family) is None:
            has_head = self.architecture.has_vocabulary_head(self.tensors)
            return frozenset(["vocabulary"] if has_head else [])
        modules = {
            "pooler": family.pooler,
            "vocabulary": family.vocabulary_head[0],
            "next_sentence": family.next_sentence_head,
        }
        return frozenset(
            head
            for head, module in modules.items()
            if module and any(f".{module}." in f".{name}" for name in self.tensors)
        )


def _unpickle(path: Path) -> list[str]:
    """The names of its tensors. The weights-only loader runs no code that the file names."""
    import torch

    try:
        return list(torch.load(path, map_location="meta", weights_only=True))
    except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, IndexError) as error:
        raise ValueError(f"{path.name} is cut short, or holds more than weights") from error


def _family(config: Mapping[str, Any]) -> Family | None:
    return None if config.get("is_decoder") else FAMILIES.get(config.get("model_type", ""))


def check_config(model: Model, config: Mapping[str, Any]) -> bool:
    """Refuse a model that the harness cannot run. Returns whether it is a decoder."""
    if config.get("model_type") in FAMILIES and (
        config.get("position_embedding_type", "absolute") != "absolute"
    ):
        raise HarnessError(
            f"Cannot use the model {model}: it has relative positions, which transformers 5 no "
            f"longer gives a {config['model_type']}. Use a model with absolute ones."
        )
    if _family(config):
        return False
    from .architecture import Architecture, UnsupportedError

    try:
        return Architecture(config).decoder
    except UnsupportedError as error:
        raise HarnessError(f"Cannot use the model {model}: {error}") from error


def open_model_files(model: Model) -> ModelFiles:
    from safetensors import SafetensorError

    files = ModelFiles(model.folder)
    try:
        config, _ = files.config, files.tensors
    except (OSError, ValueError, SafetensorError) as error:
        raise HarnessError(
            f"Cannot use the model {model}: its files are damaged ({summarise(error)}). Save or "
            "download it again."
        ) from error
    check_config(model, config)
    return files
