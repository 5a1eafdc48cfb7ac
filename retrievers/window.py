"""The OK-Transformer paper's retriever: a key matches a short run of the text's words."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Gt

from harness import Entry, HarnessError, Hit, Retriever, Search

_PLACEHOLDER = re.compile(r"\bPerson[XYZ](?:['’]s)?\b|_+")
_WORD = re.compile(r"[^\W_]+(?:['’][^\W\d_]+)?")
_LINE = re.compile(r".+")

Words = tuple[str, ...]


@dataclass(frozen=True)
class Window(Retriever):
    """Matches keys to runs of lemmas. A hit scores the number of words that matched."""

    gives_spans = True

    size: Annotated[int, Gt(0)] = 5
    min_words: Annotated[int, Gt(0)] = 1
    keys: Literal["events", "all"] = "events"
    """`events` leaves out ATOMIC's entity heads, which match nearly every text."""

    def __post_init__(self) -> None:
        if self.min_words > self.size:
            raise HarnessError("window.min_words exceeds window.size, so nothing could match.")

    def depends_on(self) -> dict[str, str]:
        return {"simplemma": version("simplemma")}

    def index(self, entries: Sequence[Entry], cache: Path) -> Search:
        events_only = self.keys == "events" and any(entry.event for entry in entries)
        by_key: dict[str, list[int]] = {}
        by_word: dict[str, list[int]] = {}
        for number, entry in enumerate(entries):
            if not entry.key:
                for word in _content_words(entry.text):
                    by_word.setdefault(word, []).append(number)
            elif entry.event or not events_only:
                by_key.setdefault(entry.key, []).append(number)
        table: dict[Words, list[int]] = {}
        for key, numbers in by_key.items():
            words = tuple(map(_lemma, _WORD.findall(_PLACEHOLDER.sub(" ", key))))
            if self.min_words <= len(words) <= self.size:
                table.setdefault(words, []).extend(numbers)
        prefixes = {words[:end] for words in table for end in range(1, len(words) + 1)}
        return lambda queries: (
            [*_match_keys(query, table, prefixes), *_match_words(query, by_word, self.min_words)]
            for query in queries
        )


def _match_words(query: str, by_word: dict[str, list[int]], least: int) -> Iterator[Hit]:
    """A bare sentence is keyed by each of its content words, and scores one for each it shares."""
    if not by_word:
        return
    spans = {_lemma(word[0]): word.span() for word in _WORD.finditer(query)}
    shared: dict[int, list[tuple[int, int]]] = {}
    for lemma, span in spans.items():
        for entry in by_word.get(lemma, ()):
            shared.setdefault(entry, []).append(span)
    yield from (Hit(entry, len(own), own[0]) for entry, own in shared.items() if len(own) >= least)


def _content_words(text: str) -> set[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    words = _WORD.findall(_PLACEHOLDER.sub(" ", text).lower())
    return {_lemma(word) for word in words if not {word, _lemma(word)} & ENGLISH_STOP_WORDS}


def _match_keys(query: str, table: dict[Words, list[int]], prefixes: set[Words]) -> Iterator[Hit]:
    # Line by line, so that no run joins the end of one text to the start of the next.
    for line in _LINE.finditer(query):
        found = list(_WORD.finditer(query, *line.span()))
        lemmas = tuple(_lemma(word[0]) for word in found)
        for start in range(len(lemmas)):
            end = start + 1
            while end <= len(lemmas) and (run := lemmas[start:end]) in prefixes:
                span = (found[start].start(), found[end - 1].end())
                yield from (Hit(entry, len(run), span) for entry in table.get(run, ()))
                end += 1


@cache
def _lemma(word: str) -> str:
    from simplemma import lemmatize

    return lemmatize(word.lower().replace("’", "'"), lang="en").lower()
