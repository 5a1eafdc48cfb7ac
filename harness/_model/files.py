"""What a model's files say about it, before the model is built."""

import json
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._contracts.errors import HarnessError, summarise
from .._contracts.models import (
    CHAT_TEMPLATE,
    PICKLED_WEIGHTS,
    WEIGHTS,
    Model,
    ModelInfo,
    has_tokenizer,
)

if TYPE_CHECKING:
    from .architecture import Architecture

_WITH_TEMPLATE = ("tokenizer_config.json", "chat_template.json")
"""Where models that were saved by an older transformers have their chat template."""


@dataclass(frozen=True, kw_only=True)
class Family:
    model_class: str
    """The transformers class that holds every pretrained head."""
    layers: str
    query: str
    key: str
    value: str
    attention_output: str
    attention_norm: str
    expand: str
    activation: str
    contract: str
    output_norm: str
    vocabulary_head: tuple[str, ...]
    pooler: str | None = None
    next_sentence_head: str | None = None
    hidden_dropout: str = "hidden_dropout_prob"
    attention_dropout: str = "attention_probs_dropout_prob"
    drops_attention_output: bool = True
    positions_follow_padding: bool = False


_BERT = Family(
    model_class="BertForPreTraining",
    layers="encoder.layer",
    query="attention.self.query",
    key="attention.self.key",
    value="attention.self.value",
    attention_output="attention.output.dense",
    attention_norm="attention.output.LayerNorm",
    expand="intermediate.dense",
    activation="intermediate.intermediate_act_fn",
    contract="output.dense",
    output_norm="output.LayerNorm",
    vocabulary_head=("cls.predictions",),
    pooler="pooler.dense",
    next_sentence_head="cls.seq_relationship",
)

_ROBERTA = replace(
    _BERT,
    model_class="RobertaForMaskedLM",
    vocabulary_head=("lm_head",),
    pooler=None,
    next_sentence_head=None,
    positions_follow_padding=True,
)

FAMILIES = {
    "bert": _BERT,
    "roberta": _ROBERTA,
    "xlm-roberta": replace(_ROBERTA, model_class="XLMRobertaForMaskedLM"),
    "distilbert": Family(
        model_class="DistilBertForMaskedLM",
        layers="transformer.layer",
        query="attention.q_lin",
        key="attention.k_lin",
        value="attention.v_lin",
        attention_output="attention.out_lin",
        attention_norm="sa_layer_norm",
        expand="ffn.lin1",
        activation="ffn.activation",
        contract="ffn.lin2",
        output_norm="output_layer_norm",
        vocabulary_head=("vocab_transform", "activation", "vocab_layer_norm", "vocab_projector"),
        hidden_dropout="dropout",
        attention_dropout="attention_dropout",
        drops_attention_output=False,
    ),
}


@dataclass(frozen=True)
class ModelFiles:
    """The folder of a pretrained model."""

    folder: Path
    adapter: Path | None = None
    """The folder of a peft adapter, which is merged into the model as it is loaded."""

    @property
    def tokenizer_folder(self) -> Path:
        return self.adapter if self.adapter and has_tokenizer(self.adapter) else self.folder

    @cached_property
    def chat_template(self) -> str | None:
        folder = self.tokenizer_folder
        if (folder / CHAT_TEMPLATE).is_file():
            return (folder / CHAT_TEMPLATE).read_text("utf-8")
        for path in filter(Path.is_file, map(folder.joinpath, _WITH_TEMPLATE)):
            if isinstance(found := json.loads(path.read_bytes()).get("chat_template"), list):
                found = {each["name"]: each["template"] for each in found}.get("default")
            if found:
                return str(found)
        return None

    @cached_property
    def config(self) -> dict[str, Any]:
        return dict(json.loads((self.folder / "config.json").read_bytes()))

    @property
    def family(self) -> Family | None:
        """None for a model outside BERT's family, which has a faster path of its own."""
        return _family(self.config)

    @cached_property
    def architecture(self) -> "Architecture":
        from .architecture import Architecture

        return Architecture(self.config)

    @cached_property
    def info(self) -> ModelInfo:
        logits = "vocabulary" in self.heads
        if self.family:  # Without transformers, which takes seconds to import.
            config = self.config  # DistilBERT has names of its own.
            return ModelInfo(
                model_type=config["model_type"],
                layers=config.get("num_hidden_layers") or config.get("n_layers", 12),
                hidden_size=config.get("hidden_size") or config.get("dim", 768),
                logits=logits,
            )
        return replace(self.architecture.info, logits=logits)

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

    @cached_property
    def saved_as(self) -> str:
        """`bf16` or `fp16` if that holds every weight exactly, or else `4bit` or `fp32`."""
        from safetensors import safe_open

        if self.config.get("quantization_config"):
            return "4bit"
        kinds = set()  # A config may name another type than its file has.
        for path in () if self.adapter else self.folder.glob(WEIGHTS):
            with safe_open(path, framework="numpy") as file:
                kinds |= {file.get_slice(name).get_dtype() for name in list(file.keys())}
        floats = sorted(kind for kind in kinds if "F" in kind)
        return {"BF16": "bf16", "F16": "fp16"}.get("+".join(floats), "fp32")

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
    quantised = config.get("quantization_config") or {}
    if quantised and not (quantised.get("load_in_4bit") or quantised.get("_load_in_4bit")):
        raise HarnessError(
            f"Cannot use the model {model}: its weights are quantised, and not in the 4 bits of "
            "bitsandbytes. Use the model in full precision, with --weights 4bit if need be."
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

    files = ModelFiles(model.base.folder, model.adapter)
    try:
        config, *_ = files.config, files.tensors, files.chat_template
    except (OSError, ValueError, SafetensorError) as error:
        raise HarnessError(
            f"Cannot use the model {model}: its files are damaged ({summarise(error)}). Save or "
            "download it again."
        ) from error
    check_config(model, config)
    return files


_DTYPES = {"bfloat16": "bf16", "float16": "fp16"}
_SMALL = 20_000_000
"""Parameters in the layers. MiniLM has half as many, and DistilBERT twice as many."""


@dataclass(frozen=True, kw_only=True)
class Outline:
    decoder: bool
    max_length: int
    is_small: bool
    """Whether it needs a higher learning rate than a model of BERT's size."""
    layers: int
    hidden_size: int
    parameters: int
    in_projections: int
    """How many of the parameters are in the layers' linear modules, which 4 bits can hold."""
    saved_as: str
    """By its config: `fp32`, `bf16`, `fp16` or `4bit`."""
    overflows_fp16: bool


def outline_of(model: Model, config: Mapping[str, Any]) -> Outline:
    decoder, family = check_config(model, config), FAMILIES.get(config.get("model_type", ""))
    if family and not decoder:  # Without transformers, which takes seconds to import.
        layers = config.get("num_hidden_layers") or config.get("n_layers", 12)
        hidden = config.get("hidden_size") or config.get("dim", 768)
        unused = config.get("pad_token_id", 1) + 1 if family.positions_follow_padding else 0
        length = config.get("max_position_embeddings", 512) - unused
        width = config.get("intermediate_size") or config.get("hidden_dim", 4 * hidden)
        linear = layers * hidden * (4 * hidden + 2 * width)
        total = linear + hidden * (config.get("vocab_size", 0) + length)
    else:
        from .architecture import Architecture, max_length

        body = (architecture := Architecture(config)).skeleton.base_model
        total, linear = architecture.parameters
        text, length = body.config.get_text_config(), max_length(body)
        layers, hidden = text.num_hidden_layers, text.hidden_size
    dtype = _DTYPES.get(config.get("dtype") or config.get("torch_dtype", ""), "fp32")
    return Outline(
        decoder=decoder,
        max_length=length,
        is_small=12 * layers * hidden**2 < _SMALL,
        layers=layers,
        hidden_size=hidden,
        parameters=total,
        in_projections=linear,
        saved_as="4bit" if config.get("quantization_config") else dtype,
        overflows_fp16=config["model_type"].startswith("gemma3"),
    )
