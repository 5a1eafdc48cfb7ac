"""Loads a checkpoint as a backbone with whichever pretrained heads it has."""

from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter

import torch
import transformers
from torch import nn

from .._errors import HarnessError
from .backbone import Backbone
from .checkpoint import Checkpoint
from .tokenizer import Tokenizer


class Pretrained(nn.Module):
    """A head that the checkpoint lacks is None, and never silently random."""

    def __init__(self, checkpoint: Checkpoint, tokenizer: Tokenizer) -> None:
        super().__init__()
        family = checkpoint.family
        with _quietly():
            stock, report = getattr(transformers, family.model_class).from_pretrained(
                checkpoint.folder,
                dtype=torch.float32,
                use_safetensors=True,
                output_loading_info=True,
            )
        self.backbone = Backbone(stock.base_model, family, tokenizer)
        self.pooler: nn.Linear | None = None
        if family.pooler and checkpoint.has(family.pooler):
            self.pooler = attrgetter(family.pooler)(stock.base_model)
        self.vocabulary: nn.Module | None = None
        if checkpoint.has_vocabulary_head:
            self.vocabulary = nn.Sequential(*map(stock.get_submodule, family.vocabulary_head))

        used = {id(parameter) for parameter in self.parameters()}
        stock_parameters = dict(stock.named_parameters())
        if lost := sorted(k for k in report["missing_keys"] if id(stock_parameters.get(k)) in used):
            raise HarnessError(
                f"The model's files lack {len(lost)} weights, such as {lost[0]}. "
                "Save it again with model.save_pretrained()."
            )
        if not 0.5 < tokenizer.size / self.backbone.words.num_embeddings <= 1:
            raise HarnessError(
                f"The tokenizer has {tokenizer.size:,} tokens and the model "
                f"{self.backbone.words.num_embeddings:,}. Save the model's own tokenizer with it."
            )


def load_tokenizer(checkpoint: Checkpoint) -> Tokenizer:
    with _quietly():
        return Tokenizer(transformers.AutoTokenizer.from_pretrained(checkpoint.folder))


@contextmanager
def _quietly() -> Iterator[None]:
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
