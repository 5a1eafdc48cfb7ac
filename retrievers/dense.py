"""Nearest neighbours among sentence embeddings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Gt, Le

from harness import Entry, HarnessError, Hit, Model, Retriever, Search

MINILM = Model("sentence-transformers/all-MiniLM-L6-v2")
_GPU_MOST = 2048
"""FAISS returns no more than this on a GPU, so no device is allowed more."""


@dataclass(frozen=True)
class Dense(Retriever):
    """The entries of the keys nearest to the text. A hit scores its cosine similarity."""

    model: Model = MINILM
    k: Annotated[int, Gt(0), Le(_GPU_MOST)] = 8
    embed: Literal["keys", "texts"] = "keys"
    """There are far fewer keys. An entry without one is embedded by its text."""
    exact_up_to: Annotated[int, Gt(0)] = 100_000
    """A larger index is searched approximately."""

    def __post_init__(self) -> None:
        if not (find_spec("faiss") and find_spec("sentence_transformers")):
            raise HarnessError(
                "The dense retriever needs FAISS and sentence-transformers. In the project's "
                "folder, run `pip install '.[faiss-cpu]'`, or on Linux with a GPU "
                "`pip install '.[faiss-gpu]'`."
            )

    def index(self, entries: Sequence[Entry], cache: Path) -> Search:
        from .vectors import Embedder, VectorIndex

        by_key: dict[str, list[int]] = {}
        for number, entry in enumerate(entries):
            by_key.setdefault((self.embed == "keys" and entry.key) or entry.text, []).append(number)
        members, embed = list(by_key.values()), Embedder(self.model.folder)
        path = cache / "keys.faiss"
        index = VectorIndex.load(path, len(members))
        if index is None:
            index = VectorIndex.build(embed(list(by_key)), exact=len(members) <= self.exact_up_to)
            index.save(path)
        index.use_gpu_if_any()

        def search(queries: Sequence[str]) -> Iterator[list[Hit]]:
            for nearest in index.search(embed(queries), self.k):
                yield [Hit(entry, score) for key, score in nearest for entry in members[key]]

        return search
