"""Loads a pretrained model as a backbone, with whichever pretrained heads it has."""

from collections.abc import Collection
from typing import Any

import torch
import transformers
from torch import nn

from .._contracts.errors import HarnessError
from .._contracts.nn.backbone import Backbone
from .._contracts.nn.encoder import Encoder
from .._contracts.nn.tokenizer import DecoderTokenizer, Tokenizer
from .._contracts.stages import MaskedLM, Pretraining
from .architecture import quietly
from .files import ModelFiles
from .general import GeneralBackbone
from .packed import PackedBackbone
from .vocabulary import Vocabulary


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
        self._staged = set[nn.Parameter]()
        self.pooler: nn.Linear | None = None
        self.vocabulary: nn.Module | None = None
        self.next_sentence: nn.Linear | None = None
        if (family := files.family) is None:
            if stock.base_model is stock and hasattr(stock, "model"):  # Llama 4 misnames its body.
                stock.base_model_prefix = "model"
            with quietly():
                vocabulary = Vocabulary(stock)
                self.backbone = GeneralBackbone(
                    vocabulary.body, tokenizer, decoder=files.architecture.decoder
                )
            self.vocabulary = vocabulary if "vocabulary" in heads else None
            return
        self.backbone = PackedBackbone(stock.base_model, family, tokenizer)
        if "pooler" in heads:
            self.pooler = stock.base_model.get_submodule(family.pooler)
        if "vocabulary" in heads:
            self.vocabulary = nn.Sequential(*map(stock.get_submodule, family.vocabulary_head))
        if "next_sentence" in heads and self.pooler:
            self.next_sentence = stock.get_submodule(family.next_sentence_head)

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
        # A language-model head may be tied to the embeddings, which are the encoder's to freeze.
        for parameter in set(self.parameters()) - {
            *self.backbone.parameters(),
            *encoder.parameters(),
        }:
            parameter.requires_grad_(self._heads_train)


def load_pretrained(files: ModelFiles, tokenizer: Tokenizer) -> Pretrained:
    with quietly():
        stock, report = _stock_class(files).from_pretrained(
            files.folder,
            dtype=torch.float32,
            use_safetensors=files.has_safetensors,
            weights_only=True,
            output_loading_info=True,
        )
    pretrained = Pretrained(stock, files, files.heads, tokenizer)

    used = set(pretrained.parameters())
    needed = {name for name, parameter in stock.named_parameters() if parameter in used}
    if lost := sorted(needed & set(report["missing_keys"])):
        raise HarnessError(
            f"The model's files lack {len(lost)} of its weights, such as {lost[0]}. "
            "Save it again with model.save_pretrained()."
        )
    words = pretrained.backbone.words.num_embeddings
    # A decoder's tokenizer may end with a token for images, which its text model lacks.
    if not words / 2 < tokenizer.size <= words + pretrained.backbone.decoder:
        raise HarnessError(
            f"The tokenizer has {tokenizer.size:,} tokens and the model {words:,}. "
            "Save the model's own tokenizer with it."
        )
    return pretrained


def load_architecture(files: ModelFiles, heads: Collection[str]) -> Pretrained:
    """With random weights, for the caller to replace."""
    with quietly():
        config = transformers.AutoConfig.from_pretrained(files.folder)
        build = _stock_class(files)
        stock = build(config) if files.family else build.from_config(config, dtype=torch.float32)
    return Pretrained(stock.float(), files, heads, load_tokenizer(files))


def _stock_class(files: ModelFiles) -> Any:
    if files.family:
        return getattr(transformers, files.family.model_class)
    return files.architecture.auto_class


def load_tokenizer(files: ModelFiles) -> Tokenizer:
    with quietly():
        stock = transformers.AutoTokenizer.from_pretrained(files.folder, trust_remote_code=False)
    if files.info.decoder:
        return DecoderTokenizer(stock)
    if None in (tokenizer := Tokenizer(stock)).row(()).ids:
        raise HarnessError(
            "The encoder's tokenizer has no token to begin a text or to end one, such as [CLS] and "
            "[SEP]. Save the model's own tokenizer with it."
        )
    return tokenizer
