"""The OK-Transformer paper's retriever: a key matches a short run of the text's words."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from annotated_types import Gt

from harness import ArraySearch, Entry, HarnessError, Retriever, Search, replacing

if TYPE_CHECKING:
    from .window_index import WindowIndex


@dataclass(frozen=True)
class Window(Retriever):
    """Matches keys to runs of lemmas. A hit scores the number of words that matched.

    In a script without spaces, a key matches character by character. Each character then counts
    as a word, except that `size` counts a whole run of them as one.
    """

    results_version = "window/2"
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
        from .window_index import WindowIndex

        path = cache / "lemmas.json"
        index = WindowIndex.load(path)
        if index is None:
            index = self._build(entries)
            with replacing(path) as draft:
                draft.write_text(json.dumps([index.by_key, index.by_word]), encoding="utf-8")
        if index.by_word:
            return ArraySearch(partial(index.match_all, least=self.min_words))
        return lambda queries: (list(index.match_keys(query)) for query in queries)

    def unreachable(self, entries: Sequence[Entry]) -> dict[str, int]:
        from .window_index import key_size, key_words

        events_only, counts = self._events_only(entries), Counter[str]()
        for (key, event), number in Counter((e.key, e.event) for e in entries if e.key).items():
            if events_only and not event:
                counts["their keys are not events (see window.keys)"] += number
            elif key_size(key) > self.size:
                counts[f"their keys are longer than {self.size} words (see window.size)"] += number
            elif len(key_words(key)) < self.min_words:
                counts["their keys have too few words (see window.min_words)"] += number
        return dict(counts)

    def _events_only(self, entries: Sequence[Entry]) -> bool:
        return self.keys == "events" and any(entry.event for entry in entries)

    def _build(self, entries: Sequence[Entry]) -> "WindowIndex":
        from .window_index import WindowIndex, content_lemmas, key_lemmas, key_size

        events_only, index = self._events_only(entries), WindowIndex({}, {})
        members: dict[str, list[int]] = {}
        for number, entry in enumerate(entries):
            if not entry.key:
                for lemma in content_lemmas(entry.text):
                    index.by_word.setdefault(lemma, []).append(number)
            elif entry.event or not events_only:
                members.setdefault(entry.key, []).append(number)
        for key, numbers in members.items():
            lemmas = key_lemmas(key)
            if len(lemmas) >= self.min_words and key_size(key) <= self.size:
                index.by_key.setdefault("\t".join(lemmas), []).extend(numbers)
        return index
