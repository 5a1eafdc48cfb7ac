"""The texts of a masked-LM stage: which are held out, and how they divide into sentences."""

import re

import numpy as np

from .._contracts.injectors import MaskedLM
from .._hashing import derive_seed

STAGE_SEED = 0
"""One stage serves every seed of a comparison, so it has a seed of its own."""

_HELD_OUT_SHARE, _HELD_OUT_MOST = 0.05, 1000
_BETWEEN_SENTENCES = re.compile(r"""(?<=[.!?])(?=\s)|(?<=[.!?]["')])(?=\s)|(?=\n)""")


def divide(stage: MaskedLM) -> tuple[list[str], list[str]]:
    """The held-out texts, then the training ones. No text is in both."""
    texts = list(dict.fromkeys(stage.texts))
    order = np.random.default_rng(derive_seed(STAGE_SEED, "texts")).permutation(len(texts))
    held = min(_HELD_OUT_MOST, max(1, int(_HELD_OUT_SHARE * len(texts))))
    return [texts[i] for i in order[:held]], [texts[i] for i in order[held:][: stage.max_texts]]


def sentences(text: str) -> list[str]:
    """Each keeps the space before it, which RoBERTa's tokens include."""
    return [sentence for sentence in _BETWEEN_SENTENCES.split(text) if sentence.strip()]
