"""Loads a pretrained model as a backbone, with whichever pretrained heads it has."""

import copy
import zipfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor, nn

from .._contracts.errors import HarnessError
from .._contracts.models import PICKLED_WEIGHTS, WEIGHTS
from .._contracts.nn.backbone import Backbone
from .._contracts.nn.encoder import Encoder
from .._contracts.nn.rows import indices
from .._contracts.nn.tokenizer import DecoderTokenizer, Tokenizer
from .._contracts.stages import MaskedLM, Pretraining
from .adapters import merge_adapter
from .architecture import attention_options, quietly
from .bert import BertBackbone
from .files import ModelFiles
from .passes import replacing_forward
from .stock import StockBackbone, trying

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class Pretrained(nn.Module):
    """The backbone and its pretrained heads. A head that was not saved is None, never random."""

    backbone: Backbone
    _heads_train = True

    def __init__(
        self, stock: Any, files: ModelFiles, heads: Collection[str], tokenizer: Tokenizer
    ) -> None:
        super().__init__()
        self.original = set(stock.parameters())
        """The pretrained parameters, as opposed to those that an injector adds."""
        self.stock_names = {weight: name for name, weight in stock.named_parameters()}
        """What transformers calls each of them."""
        self.stock = (stock,)
        """transformers' own model, in a tuple so that it is no part of this one."""
        self.idle = set[nn.Parameter]()
        """Those for images or sound, which are no part of this model."""
        self._staged = set[nn.Parameter]()
        self.pooler: nn.Linear | None = None
        self.vocabulary: nn.Module | None = None
        self.next_sentence: nn.Linear | None = None
        if (family := files.family) is None:
            if stock.base_model is stock and hasattr(stock, "model"):  # Llama 4 misnames its body.
                stock.base_model_prefix = "model"
            with quietly():
                body, output_class, idle = _find_body(stock)
                self.idle = {p for name in idle for p in getattr(body, name).parameters()}
                vocabulary = Vocabulary(stock, body, output_class)
                self.backbone = StockBackbone(
                    _without(body, idle), tokenizer, decoder=files.architecture.decoder
                )
            self.vocabulary = vocabulary if "vocabulary" in heads else None
        else:
            self.backbone = BertBackbone(stock.base_model, family, tokenizer)
            # These two are small, and a task's head applies them in fp32.
            if "pooler" in heads:
                self.pooler = stock.base_model.get_submodule(family.pooler).float()
            if "next_sentence" in heads and self.pooler:
                self.next_sentence = stock.get_submodule(family.next_sentence_head).float()
            if "vocabulary" in heads:
                self.vocabulary = nn.Sequential(*map(stock.get_submodule, family.vocabulary_head))
        self.backbone._head = () if self.vocabulary is None else (self.vocabulary,)
        # A language-model head may be tied to the embeddings, which are the encoder's to freeze.
        self._of_heads = set(self.parameters()) - set(self.backbone.parameters())

    def has_untrained(self, encoder: Encoder) -> bool:
        """Whether the encoder adds parameters that only fine-tuning would train."""
        return bool(
            {p for p in encoder.parameters() if p.requires_grad} - self.original - self._staged
        )

    def enter_stage(self, encoder: Encoder, stage: MaskedLM | Pretraining | None) -> None:
        """Let the encoder choose what trains next, the pretrained heads included."""
        encoder.enter_stage(stage)
        if stage is not None:
            self._staged.update(p for p in encoder.parameters() if p.requires_grad)
        if self._heads_train == encoder.trains_pretrained_heads:
            return
        self._heads_train = encoder.trains_pretrained_heads
        for parameter in self._of_heads:
            parameter.requires_grad_(self._heads_train)


class Vocabulary(nn.Module):
    """Maps `[tokens, hidden]` to logits, with whatever scaling or capping the model has.

    It runs the stock model's own forward pass, with the body's output given in advance.
    """

    def __init__(self, stock: Any, body: Any, output_class: Any) -> None:
        super().__init__()
        self._output_class = output_class
        self._body = [body]  # In a list, since its parameters belong to the backbone.
        self.head = copy.copy(stock)
        self.head._modules = dict(stock._modules)
        prefix = stock.base_model_prefix
        vars(self.head)[prefix] = self.head._modules.pop(prefix)

    def forward(self, states: Tensor) -> Tensor:
        given = self._output_class(last_hidden_state=states[None])
        ids = states.new_zeros(1, len(states), dtype=torch.long)
        with replacing_forward(self._body[0], lambda *_, **__: given):
            logits: Tensor = self.head(input_ids=ids).logits[0]
        return logits


def _find_body(stock: Any) -> tuple[Any, Any, list[str]]:
    """The model that the head calls, the class of its output, and its parts for images or sound.

    OPT's is not `base_model`.
    """
    returned: dict[Any, Any] = {}

    def note(module: nn.Module, _: object, output: object) -> None:
        returned[module] = type(output)

    with trying(stock), ExitStack() as hooks:
        for module in stock.base_model.modules():
            hooks.enter_context(module.register_forward_hook(note))
        stock(input_ids=indices([[5, 6, 7, 8]], stock.get_input_embeddings().weight.device))
    *_, body = (module for module in returned if isinstance(module, transformers.PreTrainedModel))
    is_multimodal = body.config.get_text_config() is not body.config
    idle = [
        name for name, part in body.named_children() if returned.keys().isdisjoint(part.modules())
    ]
    return body, returned[body], idle if is_multimodal else []


def _without(body: Any, parts: Sequence[str]) -> Any:
    """The stock model keeps them in the host's memory, for an export."""
    if not parts:
        return body
    for name in parts:
        getattr(body, name).cpu()
    text = copy.copy(body)
    text._modules = body._modules | dict.fromkeys(parts)
    return text


def load_pretrained(
    files: ModelFiles,
    tokenizer: Tokenizer,
    held_as: str = "fp32",
    device: str = "cpu",
    precision: str = "fp32",
) -> Pretrained:
    """Matrices stay `held_as` until an optimizer takes them. Norms and biases are always fp32.

    In 4 bits, the rest of the model and the products are in `precision`.
    """
    quantise = held_as == "4bit"
    dtype = _DTYPES[precision if quantise else held_as]
    stock, missing = load_stock(files, dtype, device if quantise else None, quantise)
    for module in stock.modules() if quantise else ():
        if hasattr(module, "support_avx512bf16_for_cpu"):  # That kernel has no backward pass.
            module.support_avx512bf16_for_cpu = False
    for weight in stock.parameters():
        if weight.ndim < 2:  # A CPU cannot apply a norm's half weights to fp32 states.
            weight.data = weight.data.float()
    if files.family is None:  # Its trial passes may need kernels that only a GPU has.
        stock.to(device)
    pretrained = Pretrained(stock, files, files.heads, tokenizer)
    backbone, stock_names = pretrained.backbone, pretrained.stock_names
    names = {name: stock_names[weight] for name, weight in backbone.named_parameters()}
    backbone.dtype, backbone._saved_weights = dtype, partial(_saved_weights, files, names)

    used = set(pretrained.parameters())
    needed = {name for name, parameter in stock.named_parameters() if parameter in used}
    _require_weights(needed & missing)
    _check_tokenizer(tokenizer, backbone.words.num_embeddings, backbone.decoder)
    return pretrained


def check_model(files: ModelFiles, tokenizer: Tokenizer) -> None:
    """Raise for what would fail every run. No weight is read."""
    if files.saved_as == "4bit":  # bitsandbytes cannot load on the meta device.
        return
    skeleton, missing = load_stock(ModelFiles(files.folder), on="meta")
    body = set(skeleton.base_model.parameters())
    needed = {name for name, p in skeleton.named_parameters() if p in body and "pooler" not in name}
    _require_weights(needed & missing)
    _check_tokenizer(tokenizer, skeleton.get_input_embeddings().num_embeddings, files.info.decoder)


def _require_weights(lost: set[str]) -> None:
    if lost:
        raise HarnessError(
            f"The model's files lack {len(lost)} of its weights, such as {min(lost)}. "
            "Save it again with model.save_pretrained()."
        )


def _check_tokenizer(tokenizer: Tokenizer, words: int, is_decoder: bool) -> None:
    # A decoder's tokenizer may end with a token for images, which its text model lacks.
    if not words / 2 < tokenizer.size <= words + is_decoder:
        raise HarnessError(
            f"The tokenizer has {tokenizer.size:,} tokens and the model {words:,}. "
            "Save the model's own tokenizer with it."
        )


def load_stock(
    files: ModelFiles,
    dtype: torch.dtype = torch.float32,
    on: str | None = None,
    quantise: bool = False,
) -> tuple[Any, set[str]]:
    """transformers' own model, and the names of the weights that its files lack."""
    options: dict[str, Any] = {"device_map": on} if on else {}
    options |= attention_options(files.config)
    if quantise and files.saved_as != "4bit":
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
        )
    with quietly():
        stock, report = _stock_class(files).from_pretrained(
            files.folder,
            dtype=dtype,
            use_safetensors=files.has_safetensors,
            weights_only=True,
            use_kernels=False,  # They would be fetched from the Hub, and run as code.
            output_loading_info=True,
            **options,
        )
    stock = merge_adapter(stock, files.adapter) if files.adapter else stock
    return stock, set(report["missing_keys"])


def _saved_weights(files: ModelFiles, names: Mapping[str, str]) -> dict[str, Tensor]:
    """Those that can be found by name, mapped from the files, so that they take no memory.

    `names` gives each one's name in the stock model. A file may have it with another prefix.
    """
    saved: dict[str, Tensor] = {}
    if files.adapter:  # No file has the merged weights.
        return saved
    for path in files.folder.glob(WEIGHTS if files.has_safetensors else PICKLED_WEIGHTS):
        if files.has_safetensors:
            saved |= load_file(path)
        else:
            saved |= torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))

    def parts(name: str) -> tuple[str, ...]:
        prefixes = ("model", "language_model", stock_prefix)
        return tuple(part for part in name.split(".") if part not in prefixes)

    stock_prefix = next(iter(names.values())).partition(".")[0]
    found = {parts(name): tensor for name, tensor in saved.items()}
    return {ours: found[parts(theirs)] for ours, theirs in names.items() if parts(theirs) in found}


def load_architecture(files: ModelFiles, heads: Collection[str]) -> Pretrained:
    """With random weights, for the caller to replace."""
    with quietly():
        config = transformers.AutoConfig.from_pretrained(
            files.folder, **attention_options(files.config)
        )
        build = _stock_class(files)
        stock = build(config) if files.family else build.from_config(config, dtype=torch.float32)
    return Pretrained(stock.float(), files, heads, load_tokenizer(files))


def _stock_class(files: ModelFiles) -> Any:
    if files.family:
        return getattr(transformers, files.family.model_class)
    return files.architecture.auto_class


def load_tokenizer(files: ModelFiles) -> Tokenizer:
    with quietly():
        stock = transformers.AutoTokenizer.from_pretrained(
            files.tokenizer_folder, trust_remote_code=False
        )
    if not files.family and files.architecture.decoder:
        return DecoderTokenizer(stock)
    if None in (tokenizer := Tokenizer(stock)).row(()).ids:
        raise HarnessError(
            "The encoder's tokenizer has no token to begin a text or to end one, such as [CLS] and "
            "[SEP]. Save the model's own tokenizer with it."
        )
    return tokenizer
