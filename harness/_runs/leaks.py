"""Finds scored examples and passages among what is trained on."""

import re
from collections.abc import Iterable

from .._contracts.tasks import Example
from .._training.corpus import sentences

_NOT_A_LETTER = re.compile(r"[\W_]+")
# Shorter sentences, such as "It was fun.", recur by chance.
_TELLING_LETTERS = 20


def count_repeats(scored: Iterable[Example], training: Iterable[Example]) -> int:
    """How many scored examples are trained on, whatever their label, case and spacing."""

    def content(example: Example) -> tuple[object, ...]:
        texts = (example.text, example.pair or "", *sorted(example.choices), *example.entities)
        return (example.blank, *("".join(text.lower().split()) for text in texts))

    known = set(map(content, training))
    return sum(content(example) in known for example in scored)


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
