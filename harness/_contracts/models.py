"""A model on the Hub or in a folder."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from .errors import HarnessError, MissingInputError, summarise
from .hashing import digest_files

WEIGHTS, PICKLED_WEIGHTS = "model*.safetensors", "pytorch_model*.bin"
CHAT_TEMPLATE, ADAPTER_WEIGHTS = "chat_template.jinja", "adapter_model.safetensors"
# Configuration, tokenizer and weights, also of a sentence-transformers module in a subfolder.
_WANTED = ["*.json", "vocab.txt", "merges.txt", WEIGHTS, "?_*/*.json", "?_*/model.safetensors"]
_WANTED += ["bpe.codes", CHAT_TEMPLATE, ADAPTER_WEIGHTS]
SENTENCEPIECE = "*.model"
_ADAPTER = "adapter_config.json"
MATRICES = ("query", "key", "value", "attention_output", "intermediate", "output")
"""The weight matrices of a layer whose drift is recorded. The last two are the MLP's."""


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """What is known of a pretrained model from its config, before its weights are loaded."""

    model_type: str
    """As transformers names it, such as "bert"."""
    layers: int
    hidden_size: int
    decoder: bool = False
    steps: bool = True
    """Whether `Backbone.run` can step between its layers, as it can for nearly every model."""
    projections: bool = True
    """Whether `Backbone.projections` finds its attention's linear layers."""
    mlp: bool = True
    """Whether it also finds the input and the output of an MLP in every layer."""
    logits: bool = True
    """Whether it was saved with the language-model head that `Backbone.logits` needs."""
    memory: bool = True
    """Whether `Steps.memory` can add keys and values to its attention."""
    prefix: bool = True
    """Whether every layer has attention, as `Backbone.prefix` needs."""


@dataclass(frozen=True)
class Model:
    """A pretrained model, named by its folder or its Hub id, which may end in `@REVISION`.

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
        if fault := _fault(self._files):
            raise HarnessError(f"Cannot use the model {self}: {fault}")
        return self._files

    @cached_property
    def _files(self) -> Path:
        return self.local_folder() or self._download()

    @property
    def adapter(self) -> Path | None:
        """Its folder, if it is a peft adapter. Only `--model` takes one."""
        return self._files if (self._files / _ADAPTER).is_file() else None

    @cached_property
    def base(self) -> "Model":
        """The model that an adapter was made for. Any other model is its own."""
        if self.adapter is None:
            return self
        try:
            config = json.loads((self.adapter / _ADAPTER).read_bytes())
            name, revision = config["base_model_name_or_path"], config.get("revision")
        except (ValueError, TypeError, KeyError):
            name = revision = None
        if not (name and (self.adapter / ADAPTER_WEIGHTS).is_file()):
            raise HarnessError(
                f"Cannot use the adapter {self}: it needs {ADAPTER_WEIGHTS}, and its base model as "
                f"`base_model_name_or_path` in {_ADAPTER}. Save it with peft's save_pretrained()."
            )
        base = Model(f"{name}@{revision}" if revision else name)
        try:
            base.local_folder()
        except MissingInputError as error:
            raise MissingInputError(
                f"The adapter {self} is for the model in {name}, which is not there. Correct "
                f"`base_model_name_or_path` in its {_ADAPTER}."
            ) from error
        return base

    @cached_property
    def digest(self) -> str:
        folders = filter(None, [self.base.folder, self.adapter])
        patterns = ((own, name) for own in folders for name in (*_WANTED, *_also_needed(own)))
        return digest_files(path for own, name in patterns for path in sorted(own.glob(name)))

    @property
    def commit(self) -> str | None:
        """The commit of its Hub repository that its files are from. A folder has none."""
        return None if Path(self.id_or_folder).expanduser().is_dir() else self._files.name

    @property
    def _on_hub(self) -> dict[str, Any]:
        repository, _, revision = self.id_or_folder.partition("@")
        return {"repo_id": repository, "revision": revision or None}

    def hub_config(self) -> dict[str, Any] | None:
        """Its config.json alone, by which it can be refused before any weights are fetched.

        None if the Hub does not give it. The download of the model then says why.
        """
        try:
            return dict(json.loads((self._fetch(["config.json"]) / "config.json").read_bytes()))
        except Exception:  # Its HTTP client's errors share no base with its own.
            return None

    def local_folder(self) -> Path | None:
        """A cached copy wins, so that a rerun needs no network and meets the same weights."""
        given = self.id_or_folder
        folder = Path(given).expanduser()
        if folder.is_dir():
            return folder
        if folder.is_absolute() or given.startswith(".") or given.partition("@")[0].count("/") > 1:
            raise MissingInputError(f"The model folder {folder} does not exist. Correct the path.")
        from huggingface_hub import snapshot_download

        try:
            cached = Path(
                snapshot_download(allow_patterns=_WANTED, local_files_only=True, **self._on_hub)
            )
        except (OSError, ValueError):
            return None
        return None if _fault(cached) and not (cached / ADAPTER_WEIGHTS).is_file() else cached

    def _fetch(self, patterns: list[str]) -> Path:
        from huggingface_hub import file_exists, hf_hub_download, snapshot_download
        from huggingface_hub.utils.tqdm import disable_progress_bars

        disable_progress_bars()
        where = self._on_hub
        # Asked first, because a download retries for half a minute on a machine with no network.
        if file_exists(filename="config.json", **where):
            # The commit that is served. A mirror's listing can name another, which it lacks.
            where["revision"] = Path(hf_hub_download(filename="config.json", **where)).parent.name
        return Path(snapshot_download(allow_patterns=patterns, **where))

    def _download(self) -> Path:
        from huggingface_hub.errors import GatedRepoError

        try:
            folder = self._fetch(_WANTED)
            if (more := _also_needed(folder)) and not (folder / _ADAPTER).exists():
                self._fetch(more)
            return folder
        except GatedRepoError as error:
            raise MissingInputError(
                f"{self} is gated. Accept its licence on its page of the Hub, and log in with "
                "`hf auth login` or set HF_TOKEN."
            ) from error
        except Exception as error:  # Its HTTP client's errors share no base with its own.
            raise MissingInputError(
                f"{self} is not a folder, and the Hub did not give it ({summarise(error)}). "
                "Give a folder or a full id, such as google-bert/bert-base-uncased."
            ) from error


def _also_needed(folder: Path) -> list[str]:
    """Many repositories have their weights or their tokenizer in two forms, and one is enough."""
    weights = [] if any(folder.glob(WEIGHTS)) else [PICKLED_WEIGHTS]
    return weights + ([] if _has_plain_tokenizer(folder) else [SENTENCEPIECE])


def has_tokenizer(folder: Path) -> bool:
    return _has_plain_tokenizer(folder) or any(folder.glob(SENTENCEPIECE))


def _has_plain_tokenizer(folder: Path) -> bool:
    present = {path.name for path in folder.iterdir()}
    return (
        bool({"tokenizer.json", "vocab.txt"} & present) or {"vocab.json", "merges.txt"} <= present
    )


def _fault(folder: Path) -> str | None:
    present = {path.name for path in folder.iterdir()}
    if _ADAPTER in present:
        return (
            f"it has a PEFT adapter ({_ADAPTER}), which only --model can be. Merge it into "
            "its base model with merge_and_unload(), and save that in a new folder."
        )
    if "config.json" not in present:
        return "it has no config.json. Save it with model.save_pretrained()."
    if not (any(folder.glob(WEIGHTS)) or any(folder.glob(PICKLED_WEIGHTS))):
        return "it has no model.safetensors or pytorch_model.bin. Save it with save_pretrained()."
    is_safe = any(folder.glob(WEIGHTS))
    for index in folder.glob(
        f"{'model.safetensors' if is_safe else 'pytorch_model.bin'}.index.json"
    ):
        # transformers prefers a whole file, beside which an earlier save may have left its index.
        shards = {*re.findall(r'"([^"]+-of-\d+\.\w+)"', index.read_text("utf-8"))}
        if (absent := shards - present) and index.name.removesuffix(".index.json") not in present:
            return f"it lacks {min(absent)}. Download or save it again."
    if not has_tokenizer(folder):
        return "it has no tokenizer files. Add them with tokenizer.save_pretrained()."
    return None
