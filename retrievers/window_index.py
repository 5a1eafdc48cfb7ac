"""The index of `window`: how keys, bare sentences and queries become lemmas, and are matched."""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from harness import Hit

from .words import PLAIN_WORD, Span, character_terms, characters, fold, is_korean

_PLACEHOLDER = re.compile(r"\bPerson[XYZ](?:['’]s)?\b|_+", re.ASCII)
_ASCII_WORD = re.compile(r"[A-Za-z0-9]+(?:'[A-Za-z]+)?")
"""What `PLAIN_WORD` finds in ASCII text, but faster."""
_CLAUSE_END = regex.compile(r"\p{Terminal_Punctuation}")
_LINE = re.compile(r".+")


@dataclass(frozen=True)
class WindowIndex:
    by_key: dict[str, list[int]]
    """The entries of each run of lemmas, which tabs join."""
    by_word: dict[str, list[int]]
    """The bare sentences that have each lemma."""

    @classmethod
    def load(cls, path: Path) -> "WindowIndex | None":
        if not path.is_file():
            return None
        try:
            return cls(*json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            print(f"{path} is damaged, and will be made again.", file=sys.stderr)
            return None

    @cached_property
    def _prefixes(self) -> set[str]:
        return {key.rsplit("\t", n)[0] for key in self.by_key for n in range(key.count("\t") + 1)}

    @cached_property
    def _postings(self) -> dict[str, NDArray[Any]]:
        return {lemma: np.array(entries) for lemma, entries in self.by_word.items()}

    def match_keys(self, query: str) -> Iterator[Hit]:
        # Line by line, so that no run joins the end of one text to the start of the next.
        for line in _LINE.finditer(query):
            lemmas = list(map(_lemma, _words(line[0])))
            # Most lines match nothing, so the words' places are found only for one that does.
            if runs := list(self._runs(lemmas)):
                spans = [span for _, span in _placed_words(query, line.span())]
                for start, end, entries in runs:
                    span = (spans[start][0], spans[end - 1][1])
                    yield from [Hit(entry, end - start, span) for entry in entries]

    def _runs(self, lemmas: list[str]) -> Iterator[tuple[int, int, list[int]]]:
        prefixes, count = self._prefixes, len(lemmas)
        for start, run in enumerate(lemmas):
            end = start + 1
            while run in prefixes:
                if entries := self.by_key.get(run):
                    yield start, end, entries
                if end == count:
                    break
                run, end = f"{run}\t{lemmas[end]}", end + 1

    def match_all(self, query: str, least: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """With bare sentences, which score one for each content word shared with the query."""
        words = {_lemma(word): span for word, span in _terms(query)}
        words = {lemma: span for lemma, span in words.items() if lemma in self.by_word}
        postings = [self._postings[lemma] for lemma in words]
        shared = np.bincount(np.concatenate([np.empty(0, int), *postings]))
        first_word = np.empty(len(shared), np.int32)
        for word in reversed(range(len(postings))):
            first_word[postings[word]] = word
        entries = np.flatnonzero(shared >= least)
        spans = np.array(list(words.values()), np.int32).reshape(-1, 2).take(first_word[entries], 0)
        columns = entries, shared[entries], spans
        if not (keyed := list(self.match_keys(query))):
            return columns
        entries, scores, spans = (
            np.concatenate([[hit[place] for hit in keyed], column])
            for place, column in enumerate(columns)
        )
        return entries, scores, spans


def _words(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text)
    return [word for word, _ in _placed_words(text, (0, len(text)))]


def _placed_words(text: str, line: Span) -> list[tuple[str, Span]]:
    """What keys are matched by: words, and the characters of unspaced runs."""
    if text.isascii():
        return [(word[0], word.span()) for word in _ASCII_WORD.finditer(text, *line)]
    words: list[tuple[str, Span]] = []
    end_of_run = None
    for match in PLAIN_WORD.finditer(text, *line):
        if not match["unspaced"]:
            words.append((match[0], match.span()))
            end_of_run = None
            continue
        # The characters on either side of a comma or a full stop do not make a word.
        if end_of_run and _CLAUSE_END.search(text, end_of_run, match.start()):
            words.append((",", (end_of_run, match.start())))
        previous, end_of_run = "", match.end()
        for character, span in characters(match):
            # A Korean key may be followed by a particle, but must begin where a word does.
            is_inside = is_korean(previous) and is_korean(character)
            words.append((f"-{character}" if is_inside else character, span))
            previous = character
    return words


def key_words(key: str) -> list[str]:
    return _words(_PLACEHOLDER.sub(" ", key))


def key_lemmas(key: str) -> list[str]:
    return list(map(_lemma, key_words(key)))


def key_size(key: str) -> int:
    """Its number of words, of which an unspaced run is at least one."""
    pattern = _ASCII_WORD if key.isascii() else PLAIN_WORD
    return len(pattern.findall(_PLACEHOLDER.sub(" ", key)))


def _terms(text: str) -> Iterator[tuple[str, Span]]:
    """What bare sentences are matched by: words, and the character pairs of unspaced runs."""
    if text.isascii():
        yield from _placed_words(text, (0, len(text)))
        return
    for match in PLAIN_WORD.finditer(text):
        yield from character_terms(match) if match["unspaced"] else [(match[0], match.span())]


def content_lemmas(text: str) -> set[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    words = [fold(word) for word, _ in _terms(_PLACEHOLDER.sub(" ", text))]
    return {_lemma(word) for word in words if not {word, _lemma(word)} & ENGLISH_STOP_WORDS}


@cache
def _lemma(word: str) -> str:
    from simplemma import lemmatize

    return lemmatize(fold(word), lang="en").lower()
