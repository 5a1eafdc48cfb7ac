"""The terms that `bm25` indexes: a language's stems, without its stop words."""

import re
from functools import lru_cache
from string import punctuation

from bm25s import stopwords, tokenize
from Stemmer import Stemmer, algorithms

from .words import WORD, character_terms, fold

_INNER_PUNCTUATION = re.compile(r"(?<!\d)['.:]")


class Terms:
    def __init__(self, language: str) -> None:
        self._stem = Stemmer(language, 0).stemWord if language in algorithms() else str
        self._is_turkish = language == "turkish"
        name = "EN" if language == "english" else language.upper()
        listed = getattr(stopwords, f"STOPWORDS_{name}", ()) if language in algorithms() else ()
        # A single letter can be a name, as in "vitamin A".
        self._stop_words = {fold(word) for word in listed if len(word) > 1}
        # Most of what stands between two spaces has been seen before.
        self._of_chunk = lru_cache(2**17)(self._analyse)

    def __call__(self, text: str) -> list[str]:
        return [term for terms in map(self._of_chunk, text.split()) for term in terms]

    def _analyse(self, chunk: str) -> tuple[str, ...]:
        if self._is_turkish:
            chunk = chunk.replace("I", "\N{LATIN SMALL LETTER DOTLESS I}")
        if chunk.isascii() and (word := chunk.strip(punctuation).lower()).isalnum():  # For speed.
            return () if word in self._stop_words else (self._stem(word),)
        terms: list[str] = []
        for match in WORD.finditer(chunk):
            if match["unspaced"]:
                terms += [term for term, _ in character_terms(match)]
            else:
                terms += [
                    self._stem(w) for w in _parts(fold(match[0])) if w not in self._stop_words
                ]
        return tuple(terms)


def stock_terms(text: str) -> list[str]:
    terms: list[list[str]] = tokenize(
        [text], stopwords="en", stemmer=Stemmer("english"), return_ids=False, show_progress=False
    )
    return terms[0]


def _parts(word: str) -> list[str]:
    """Drops a clitic, so that "l'eau" matches "eau". An abbreviation such as "u.s" stays whole."""
    if word.isalnum():
        return [word]
    return [part for part in _INNER_PUNCTUATION.split(word) if len(part) > 1] or [word]
