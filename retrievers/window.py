"""The OK-Transformer paper's retriever: a key matches a short run of the text's words."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from annotated_types import Gt

from harness import ArraySearch, Entry, HarnessError, Hit, Retriever, Search, replacing

if TYPE_CHECKING:
    from numpy.typing import NDArray

_PLACEHOLDER = re.compile(r"\bPerson[XYZ](?:['’]s)?\b|_+")
_WORD = re.compile(r"[^\W_]+(?:['’][^\W\d_]+)?")
_LINE = re.compile(r".+")


@dataclass(frozen=True)
class Window(Retriever):
    """Matches keys to runs of lemmas. A hit scores the number of words that matched."""

    results_version = "window/1"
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
        path = cache / "lemmas.json"
        index = _Index.load(path)
        if index is None:
            index = self._build(entries)
            with replacing(path) as draft:
                draft.write_text(json.dumps([index.by_key, index.by_word]), encoding="utf-8")
        if index.by_word:
            return ArraySearch(partial(index.match_all, least=self.min_words))
        return lambda queries: (list(index.match_keys(query)) for query in queries)

    def unreachable(self, entries: Sequence[Entry]) -> dict[str, int]:
        events_only, counts = self._events_only(entries), Counter[str]()
        for (key, event), number in Counter((e.key, e.event) for e in entries if e.key).items():
            words = len(_key_words(key))
            if events_only and not event:
                counts["their keys are not events (see window.keys)"] += number
            elif words > self.size:
                counts[f"their keys are longer than {self.size} words (see window.size)"] += number
            elif words < self.min_words:
                counts["their keys have too few words (see window.min_words)"] += number
        return dict(counts)

    def _events_only(self, entries: Sequence[Entry]) -> bool:
        return self.keys == "events" and any(entry.event for entry in entries)

    def _build(self, entries: Sequence[Entry]) -> "_Index":
        events_only, index = self._events_only(entries), _Index({}, {})
        members: dict[str, list[int]] = {}
        for number, entry in enumerate(entries):
            if not entry.key:
                for word in _content_words(entry.text):
                    index.by_word.setdefault(word, []).append(number)
            elif entry.event or not events_only:
                members.setdefault(entry.key, []).append(number)
        for key, numbers in members.items():
            lemmas = list(map(_lemma, _key_words(key)))
            if self.min_words <= len(lemmas) <= self.size:
                index.by_key.setdefault("\t".join(lemmas), []).extend(numbers)
        return index


@dataclass(frozen=True)
class _Index:
    by_key: dict[str, list[int]]
    """The entries of each run of lemmas, which tabs join."""
    by_word: dict[str, list[int]]
    """The bare sentences that have each lemma."""

    @classmethod
    def load(cls, path: Path) -> "_Index | None":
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
    def _postings(self) -> "dict[str, NDArray[Any]]":
        import numpy as np

        return {lemma: np.array(entries) for lemma, entries in self.by_word.items()}

    def match_keys(self, query: str) -> Iterator[Hit]:
        # Line by line, so that no run joins the end of one text to the start of the next.
        for line in _LINE.finditer(query):
            lemmas = list(map(_lemma, _WORD.findall(line[0])))
            # Most lines match nothing, so the words' places are found only for one that does.
            if runs := list(self._runs(lemmas)):
                words = list(_WORD.finditer(query, *line.span()))
                for start, end, entries in runs:
                    span = (words[start].start(), words[end - 1].end())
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

    def match_all(
        self, query: str, least: int
    ) -> "tuple[NDArray[Any], NDArray[Any], NDArray[Any]]":
        """With bare sentences, which score one for each content word shared with the query."""
        import numpy as np

        words = {_lemma(word[0]): word.span() for word in _WORD.finditer(query)}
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


def _key_words(key: str) -> list[str]:
    return _WORD.findall(_PLACEHOLDER.sub(" ", key))


def _content_words(text: str) -> set[str]:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    words = _WORD.findall(_PLACEHOLDER.sub(" ", text).lower())
    return {_lemma(word) for word in words if not {word, _lemma(word)} & ENGLISH_STOP_WORDS}


@cache
def _lemma(word: str) -> str:
    from simplemma import lemmatize

    return lemmatize(word.lower().replace("’", "'"), lang="en").lower()
