"""Loads a pretrained model as a backbone, with whichever pretrained heads it has."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers
from torch import nn

from .._contracts.errors import HarnessError
from .._contracts.nn.tokenizer import Tokenizer
from .backbone import PackedBackbone
from .families import FAMILIES
from .files import ModelFiles


class Pretrained(nn.Module):
    """The backbone and its pretrained heads. A head that was not saved is None, never random."""

    def __init__(self, stock: Any, heads: Collection[str], tokenizer: Tokenizer) -> None:
        super().__init__()
        family = FAMILIES[stock.config.model_type]
        self.backbone = PackedBackbone(stock.base_model, family, tokenizer)
        self.pooler: nn.Linear | None = None
        self.vocabulary: nn.Module | None = None
        self.next_sentence: nn.Linear | None = None
        if "pooler" in heads:
            self.pooler = stock.base_model.get_submodule(family.pooler)
        if "vocabulary" in heads:
            self.vocabulary = nn.Sequential(*map(stock.get_submodule, family.vocabulary_head))
        if "next_sentence" in heads and self.pooler:
            self.next_sentence = stock.get_submodule(family.next_sentence_head)


def load_pretrained(files: ModelFiles, tokenizer: Tokenizer) -> Pretrained:
    with quietly():
        stock, report = getattr(transformers, files.family.model_class).from_pretrained(
            files.folder,
            dtype=torch.float32,
            use_safetensors=files.has_safetensors,
            weights_only=True,
            output_loading_info=True,
        )
    pretrained = Pretrained(stock, files.heads, tokenizer)

    used = set(pretrained.parameters())
    needed = {name for name, parameter in stock.named_parameters() if parameter in used}
    if lost := sorted(needed & set(report["missing_keys"])):
        raise HarnessError(
            f"The model's files lack {len(lost)} of its weights, such as {lost[0]}. "
            "Save it again with model.save_pretrained()."
        )
    words = pretrained.backbone.words.num_embeddings
    if not words / 2 < tokenizer.size <= words:
        raise HarnessError(
            f"The tokenizer has {tokenizer.size:,} tokens and the model {words:,}. "
            "Save the model's own tokenizer with it."
        )
    return pretrained


def load_architecture(files: ModelFiles, heads: Collection[str]) -> Pretrained:
    """With random weights, for the caller to replace."""
    with quietly():
        config = transformers.AutoConfig.from_pretrained(files.folder)
        stock = getattr(transformers, files.family.model_class)(config)
    return Pretrained(stock.float(), heads, load_tokenizer(files))


def load_tokenizer(files: ModelFiles) -> Tokenizer:
    with quietly():
        return Tokenizer(transformers.AutoTokenizer.from_pretrained(files.folder))


@contextmanager
def quietly() -> Iterator[None]:
    """transformers lists every unused weight; the ones that matter are checked above."""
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
