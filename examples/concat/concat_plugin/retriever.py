from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from annotated_types import Gt

from harness import Entry, Hit, Retriever, Search


@dataclass(frozen=True)
class BM25(Retriever):
    """The descriptions that score highest under BM25."""

    k: Annotated[int, Gt(0)] = 32

    def depends_on(self) -> dict[str, str]:
        return {"bm25s": version("bm25s")}

    def index(self, entries: Sequence[Entry], cache: Path) -> Search:
        import bm25s

        def words(texts: Sequence[str]) -> list[list[str]]:
            return list(bm25s.tokenize(list(texts), return_ids=False, show_progress=False))

        index = bm25s.BM25()
        index.index(words([entry.text for entry in entries]), show_progress=False)

        def search(queries: Sequence[str]) -> Iterator[list[Hit]]:
            k = min(self.k, len(entries))
            found, scores = index.retrieve(words(queries), k=k, show_progress=False)
            for numbers, own in zip(found.tolist(), scores.tolist(), strict=True):
                # bm25s fills a short result with entries that share no word.
                yield [Hit(n, score) for n, score in zip(numbers, own, strict=True) if score > 0]

        return search
