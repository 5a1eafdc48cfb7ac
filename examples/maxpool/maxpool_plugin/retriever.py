from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from annotated_types import Gt

from harness import Entry, Hit, Retriever, Search


@dataclass(frozen=True)
class Ngrams(Retriever):
    """The entries nearest to the text by TF-IDF over character n-grams, which needs no stemmer."""

    k: Annotated[int, Gt(0)] = 32

    def depends_on(self) -> dict[str, str]:
        return {"scikit-learn": version("scikit-learn")}

    def index(self, entries: Sequence[Entry], cache: Path) -> Search:
        from sklearn.feature_extraction.text import TfidfVectorizer

        vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(4, 5), sublinear_tf=True)
        matrix = vectorizer.fit_transform([entry.text for entry in entries]).T.tocsr()

        def search(queries: Sequence[str]) -> Iterator[list[Hit]]:
            for query in vectorizer.transform(queries):
                cosines = query @ matrix
                best = (-cosines.data).argsort(kind="stable")[: self.k]
                yield [Hit(int(cosines.indices[i]), float(cosines.data[i])) for i in best]

        return search
