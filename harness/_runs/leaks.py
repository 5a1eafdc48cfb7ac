"""Finds scored passages among the texts that a stage trains on."""

import re
from collections.abc import Iterable

from .._training.corpus import sentences

_NOT_A_LETTER = re.compile(r"[\W_]+")
# Shorter sentences, such as "It was fun.", recur by chance.
_TELLING_LETTERS = 20


def count_seen(passages: Iterable[str], texts: Iterable[str]) -> int:
    """How many passages have half or more of their letters in sentences that the texts have.

    Copies of a passage differ in spacing, case, the odd spelling and what is appended to them.
    """
    known = {sentence for text in texts for sentence in _letters(text)}
    if not known:
        return 0
    seen = 0
    for passage in passages:
        own = _letters(passage)
        telling = [sentence for sentence in own if len(sentence) >= _TELLING_LETTERS] or own
        shared = sum(len(sentence) for sentence in telling if sentence in known)
        seen += shared >= max(_TELLING_LETTERS, sum(map(len, telling)) / 2)
    return seen


def _letters(text: str) -> list[str]:
    return [_NOT_A_LETTER.sub("", sentence).lower() for sentence in sentences(text)]
