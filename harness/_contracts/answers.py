"""Scores a generated answer against the right ones. The normalisation is SQuAD's."""

import string
import unicodedata
from collections import Counter
from collections.abc import Sequence

import regex

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Line_Break=Complex_Context}]"
"""In these scripts, no space need follow a word."""

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_TYPOGRAPHIC = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2212", "''\"\"----")
_ARTICLE = regex.compile(r"\b(?:a|an|the)\b")
_UNSPACED_LETTER = regex.compile(rf"{UNSPACED}\p{{M}}*")
_WIDE_MARK = regex.compile(r"(?=\p{P})[\u3000-\u303f\uff00-\uffef]")


def normalise(text: str) -> str:
    """Lower case, with no ASCII punctuation and no English article.

    Text in a script without spaces loses its own punctuation too, and each character is a word.
    """
    text = unicodedata.normalize("NFC", text).lower().translate(_PUNCTUATION)
    if not text.isascii():
        text = _UNSPACED_LETTER.sub(r" \g<0> ", _WIDE_MARK.sub(" ", text))
    return " ".join(_ARTICLE.sub(" ", text).split())


def exact_match(golds: Sequence[str], answer: str) -> float:
    if normalised := _normalised(golds):
        return int(normalise(answer) in normalised)
    # Nothing is left of an answer such as "A" or "*", so it must be given as it is.
    return int(answer.lower().strip(" .") in {gold.lower().strip(" .") for gold in golds} - {""})


def match(golds: Sequence[str], answer: str) -> float:
    """Whether a right answer occurs in it as whole words, with its own quotes or plain ones."""
    plain = [gold.translate(_TYPOGRAPHIC) for gold in golds], answer.translate(_TYPOGRAPHIC)
    return _occurs(golds, answer) or (plain != ([*golds], answer) and _occurs(*plain)) or 0


def _occurs(golds: Sequence[str], answer: str) -> int:
    text = normalise(answer)
    found = (gold for gold in _normalised(golds) if gold in text)
    whole = (regex.search(rf"(?<!\w){regex.escape(gold)}(?!\w)", text) for gold in found)
    return int(any(whole) or exact_match(golds, answer))


def token_f1(golds: Sequence[str], answer: str) -> float:
    words = Counter(normalise(answer).split())
    each = (Counter(gold.split()) for gold in _normalised(golds))
    scores = (2 * (words & gold).total() / (words.total() + gold.total()) for gold in each)
    return round(max(scores, default=exact_match(golds, answer)), 6)


def count_words(answer: str) -> int:
    return len(_UNSPACED_LETTER.sub(" x ", answer).split())


def _normalised(golds: Sequence[str]) -> list[str]:
    """An empty one would occur in every answer."""
    return list(filter(None, map(normalise, golds)))


ANSWER_METRICS = {"match": match, "exact_match": exact_match, "token_f1": token_f1}
