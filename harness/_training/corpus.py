"""The texts of a masked-LM stage: which are held out, and how they divide into sentences."""

import re
from dataclasses import dataclass

import numpy as np

from .._contracts.hashing import derive_seed
from .._contracts.injectors import MaskedLM

STAGE_SEED = 0
"""One stage serves every seed of a comparison, so it has a seed of its own."""

_HELD_OUT_SHARE, _HELD_OUT_MOST = 0.05, 1000
_WORD = re.compile(r"(\w+)")
_BETWEEN_SENTENCES = re.compile(r"""(?<=[.!?])(?=\s)|(?<=[.!?]["')])(?=\s)|(?=\n)""")


@dataclass(frozen=True, kw_only=True)
class Shuffled(MaskedLM):
    """A stage's control: the same texts, each with its words in a random order."""


def split_texts(stage: MaskedLM) -> tuple[list[str], list[str]]:
    """The held-out texts, then the training ones. No text is in both."""
    texts = list(dict.fromkeys(stage.texts))
    order = np.random.default_rng(derive_seed(STAGE_SEED, "texts")).permutation(len(texts))
    held = min(_HELD_OUT_MOST, max(1, int(_HELD_OUT_SHARE * len(texts))))
    training = [texts[i] for i in order[held:][: stage.max_texts]]
    if isinstance(stage, Shuffled):
        random = np.random.default_rng(derive_seed(STAGE_SEED, "words"))
        training = [_shuffle_words(text, random) for text in training]
    return [texts[i] for i in order[:held]], training


def _shuffle_words(text: str, random: np.random.Generator) -> str:
    """Punctuation stays in place, so that the text keeps its number of sentences."""
    parts = _WORD.split(text)
    words = parts[1::2]
    parts[1::2] = [words[index] for index in random.permutation(len(words))]
    return "".join(parts)


def sentences(text: str) -> list[str]:
    """Each keeps the space before it, which RoBERTa's tokens include."""
    return [sentence for sentence in _BETWEEN_SENTENCES.split(text) if sentence.strip()]
