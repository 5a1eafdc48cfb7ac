"""What a model's files say about it, read without torch."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from .._contracts.errors import HarnessError, summarise
from .._contracts.models import WEIGHTS, Model, ModelInfo
from .families import FAMILIES, Family


@dataclass(frozen=True)
class ModelFiles:
    """The folder of a pretrained model."""

    folder: Path

    @cached_property
    def config(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "config.json").read_bytes()))

    @property
    def family(self) -> Family:
        return FAMILIES[self.config["model_type"]]

    @property
    def info(self) -> ModelInfo:
        config = self.config  # DistilBERT has names of its own.
        return ModelInfo(
            model_type=config["model_type"],
            layers=config.get("num_hidden_layers") or config.get("n_layers", 12),
            hidden_size=config.get("hidden_size") or config.get("dim", 768),
        )

    @cached_property
    def tensors(self) -> list[str]:
        from safetensors import safe_open

        names = []
        for path in self.folder.glob(WEIGHTS):
            with safe_open(path, framework="numpy") as file:
                names += file.keys()
        return names

    @property
    def heads(self) -> frozenset[str]:
        """Which of `pooler`, `vocabulary` and `next_sentence` were saved with the model."""
        family = self.family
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


def open_model_files(model: Model) -> ModelFiles:
    files = ModelFiles(model.folder)
    if fault := _fault(files):
        raise HarnessError(f"Cannot use the model {model}: {fault}")
    return files


def _fault(files: ModelFiles) -> str | None:
    from safetensors import SafetensorError

    try:
        config, _ = files.config, files.tensors
    except (OSError, ValueError, SafetensorError) as error:
        return f"its files are damaged ({summarise(error)}). Save or download it again."
    if config.get("model_type") not in FAMILIES:
        return f"it is a {config.get('model_type')}. Use one of: {', '.join(FAMILIES)}."
    if config.get("is_decoder") or config.get("position_embedding_type", "absolute") != "absolute":
        return "it is a decoder or has relative positions. Use an encoder with absolute ones."
    return None
