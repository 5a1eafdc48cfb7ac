"""BM25, as bm25s computes it, on stems and, in scripts without spaces, character pairs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from annotated_types import Ge, Gt, Le

from harness import Entry, HarnessError, Hit, Retriever, Search

_WITHOUT_STEMS = ("chinese", "japanese", "korean", "thai", "none")
_STOCK = "bm25s"
"""As a language, the library's own English tokenizer, which older kept models have."""


@dataclass(frozen=True)
class BM25(Retriever):
    """The entries whose texts score highest under BM25. A hit shares a word with the query."""

    results_version = "bm25/2"

    k: Annotated[int, Gt(0)] = 50
    k1: Annotated[float, Ge(0)] = 1.5
    """How slowly the gain from a repeated word levels off."""
    b: Annotated[float, Ge(0), Le(1)] = 0.75
    """How far a score is normalised by the entry's length."""
    language: str = "english"
    """Whose stemmer and stop words are used, or `none`. Every script is indexed in any case."""

    def __post_init__(self) -> None:
        from Stemmer import algorithms

        if self.language not in (known := sorted([*algorithms(), *_WITHOUT_STEMS, _STOCK])):
            raise HarnessError(
                f"bm25 has no stemmer for the language {self.language!r}. Set bm25.language=none "
                f"to match words as they are written, or choose from: {', '.join(known)}."
            )

    def depends_on(self) -> dict[str, str]:
        # Major versions alone, since those are the ones that change scores or stems.
        return {name: version(name).partition(".")[0] for name in ("bm25s", "PyStemmer")}

    def index(self, entries: Sequence[Entry], cache: Path) -> Search:
        terms, best = self.open(entries, cache)
        return lambda queries: (best(terms(query), self.k) for query in queries)

    def open(
        self, entries: Sequence[Entry], cache: Path
    ) -> tuple[Callable[[str], list[str]], Callable[[list[str], int], list[Hit]]]:
        """A function from a text to its terms, and one from terms to so many of the best hits."""
        import bm25s

        from .postings import Postings
        from .terms import Terms, stock_terms

        terms = stock_terms if self.language == _STOCK else Terms(self.language)
        if (cache / "params.index.json").is_file():
            index = bm25s.BM25.load(cache, show_progress=False)
        else:
            documents = [terms(entry.text) for entry in entries]
            if not any(documents):
                raise HarnessError("No entry has a word for bm25 to index. Use other knowledge.")
            index = bm25s.BM25(k1=self.k1, b=self.b)
            index.index(documents, show_progress=False)
            index.save(cache, show_progress=False)
        postings = Postings(index.scores)
        return terms, lambda words, k: postings.best(index.get_tokens_ids(words), k)
