"""A model on the Hub or in a folder."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .errors import HarnessError, MissingInputError, summarise
from .hashing import digest_files

WEIGHTS = "model*.safetensors"
# Configuration, tokenizer and weights, also of a sentence-transformers module in a subfolder.
_WANTED = ["*.json", "vocab.txt", "merges.txt", WEIGHTS, "?_*/*.json", "?_*/model.safetensors"]


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """What is known of a pretrained model from its config, before its weights are loaded."""

    model_type: str
    """As transformers names it, such as "bert"."""
    layers: int
    hidden_size: int


@dataclass(frozen=True)
class Model:
    """A pretrained model, named by its Hub id or its folder.

    An option of this type is downloaded before any training, and its files are fingerprinted.
    """

    id_or_folder: str

    def __str__(self) -> str:
        return self.id_or_folder

    @property
    def name(self) -> str:
        """What tables call it: its Hub id, or its folder's name without the path."""
        folder = Path(self.id_or_folder).expanduser()
        return folder.resolve().name if folder.is_dir() else self.id_or_folder

    @cached_property
    def folder(self) -> Path:
        """Where its files are. This downloads them if need be."""
        folder = self.local_folder() or self._download()
        if fault := _missing_files(folder):
            raise HarnessError(f"Cannot use the model {self}: {fault}")
        return folder

    @cached_property
    def digest(self) -> str:
        return digest_files(path for name in _WANTED for path in sorted(self.folder.glob(name)))

    def local_folder(self) -> Path | None:
        """A cached copy wins, so that a rerun needs no network and meets the same weights."""
        given = self.id_or_folder
        folder = Path(given).expanduser()
        if folder.is_dir():
            return folder
        if folder.is_absolute() or given.startswith(".") or given.count("/") > 1:
            raise MissingInputError(f"The model folder {folder} does not exist. Correct the path.")
        from huggingface_hub import snapshot_download

        try:
            cached = Path(snapshot_download(given, allow_patterns=_WANTED, local_files_only=True))
        except (OSError, ValueError):
            return None
        return None if _missing_files(cached) else cached

    def _download(self) -> Path:
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils.tqdm import disable_progress_bars

        disable_progress_bars()
        try:
            return Path(snapshot_download(self.id_or_folder, allow_patterns=_WANTED))
        except Exception as error:  # Its HTTP client's errors share no base with its own.
            raise MissingInputError(
                f"{self} is not a folder, and the Hub did not give it ({summarise(error)}). "
                "Give a folder or a full id, such as google-bert/bert-base-uncased."
            ) from error


def _missing_files(folder: Path) -> str | None:
    present = {path.name for path in folder.iterdir()}
    if "config.json" not in present:
        return "it has no config.json. Save it with model.save_pretrained()."
    if not any(folder.glob(WEIGHTS)):
        return (
            "it has no model.safetensors, and pickled weights are never loaded. "
            "Load it in transformers and save it with model.save_pretrained()."
        )
    if not ({"tokenizer.json", "vocab.txt"} & present or {"vocab.json", "merges.txt"} <= present):
        return "it has no tokenizer files. Add them with tokenizer.save_pretrained()."
    return None
