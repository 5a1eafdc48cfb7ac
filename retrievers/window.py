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
        for number, entry in enumerate(entries):
            if entry.event or not events_only:
                by_key.setdefault(entry.key, []).append(number)
        table: dict[Words, list[int]] = {}
        for key, numbers in by_key.items():
            words = tuple(map(_lemma, _WORD.findall(_PLACEHOLDER.sub(" ", key))))
            if self.min_words <= len(words) <= self.size:
                table.setdefault(words, []).extend(numbers)
        prefixes = {words[:end] for words in table for end in range(1, len(words) + 1)}
        return lambda queries: (_search(query, table, prefixes) for query in queries)


def _search(query: str, table: dict[Words, list[int]], prefixes: set[Words]) -> Iterator[Hit]:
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
