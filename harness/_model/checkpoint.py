"""A pretrained model's files: found, checked and fingerprinted without torch."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from .._errors import HarnessError, MissingInputError, summarise
from .._hashing import digest_files
from .._progress import Progress
from .families import FAMILIES, Family

_TOKENIZER_FILES = (
    "added_tokens.json",
    "merges.txt",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
    "vocab.txt",
)
_WEIGHTS = "model*.safetensors"
_WANTED = ["config.json", _WEIGHTS, "model.safetensors.index.json", *_TOKENIZER_FILES]


@dataclass(frozen=True)
class Checkpoint:
    folder: Path

    @cached_property
    def config(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "config.json").read_bytes()))

    @property
    def family(self) -> Family:
        return FAMILIES[self.config["model_type"]]

    @cached_property
    def digest(self) -> str:
        return digest_files(path for name in _WANTED for path in sorted(self.folder.glob(name)))

    @cached_property
    def tensors(self) -> list[str]:
        from safetensors import safe_open

        names = []
        for path in self.folder.glob(_WEIGHTS):
            with safe_open(path, framework="numpy") as file:
                names += file.keys()
        return names

    def has(self, module: str | None) -> bool:
        """Whether the weights include this module, under any model's prefix."""
        return module is not None and any(f".{module}." in f".{name}" for name in self.tensors)

    @property
    def has_vocabulary_head(self) -> bool:
        return self.has(self.family.vocabulary_head[0])


def model_name(model: str) -> str:
    """What tables call a model: its Hub id, or its folder's name without the path."""
    folder = Path(model).expanduser()
    return folder.resolve().name if folder.is_dir() else model


def find_checkpoint(model: str, progress: Progress, *, download: bool) -> Checkpoint:
    folder = Path(model).expanduser()
    if not folder.is_dir():
        if folder.is_absolute() or model.startswith(".") or model.count("/") > 1:
            raise MissingInputError(f"The model folder {folder} does not exist. Correct --model.")
        folder = _snapshot(model, progress, download)
    if fault := _missing_files(folder) or _fault(Checkpoint(folder)):
        raise HarnessError(f"Cannot use the model {model}: {fault}")
    return Checkpoint(folder)


def _snapshot(model: str, progress: Progress, download: bool) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    # A cached copy wins, so that a rerun needs no network and meets the same weights.
    try:
        cached = Path(snapshot_download(model, allow_patterns=_WANTED, local_files_only=True))
        if not _missing_files(cached):
            return cached
    except (OSError, ValueError):
        pass
    if not download:
        raise MissingInputError(f"The model {model} is not cached, and will be downloaded.")
    progress.say(f"Downloading {model}")
    disable_progress_bars()
    try:
        return Path(snapshot_download(model, allow_patterns=_WANTED))
    except Exception as error:  # Its HTTP client's errors share no base with its own.
        raise MissingInputError(
            f"{model} is not a folder, and the Hub did not give it ({summarise(error)}). "
            "Give --model a folder or a full id, such as google-bert/bert-base-uncased."
        ) from error


def _missing_files(folder: Path) -> str | None:
    present = {path.name for path in folder.iterdir()}
    if "config.json" not in present:
        return "it has no config.json. Save it with model.save_pretrained()."
    if not any(folder.glob(_WEIGHTS)):
        return (
            "it has no model.safetensors, and pickled weights are never loaded. "
            "Load it in transformers and save it with model.save_pretrained()."
        )
    if not ({"tokenizer.json", "vocab.txt"} & present or {"vocab.json", "merges.txt"} <= present):
        return "it has no tokenizer files. Add them with tokenizer.save_pretrained()."
    return None


def _fault(checkpoint: Checkpoint) -> str | None:
    from safetensors import SafetensorError

    try:
        config, _ = checkpoint.config, checkpoint.tensors
    except (OSError, ValueError, SafetensorError) as error:
        return f"its files are damaged ({summarise(error)}). Save or download it again."
    if config.get("model_type") not in FAMILIES:
        return f"it is a {config.get('model_type')}. Use one of: {', '.join(FAMILIES)}."
    if config.get("is_decoder") or config.get("position_embedding_type", "absolute") != "absolute":
        return "it is a decoder or has relative positions. Use an encoder with absolute ones."
    return None
