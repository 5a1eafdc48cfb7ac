"""Nearest neighbours among sentence embeddings."""

from __future__ import annotations

import platform
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions, version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from annotated_types import Gt, Le

from harness import Entry, HarnessError, Hit, Model, Retriever, Search

if TYPE_CHECKING:
    from .brute_force import BruteForceIndex
    from .embedding import Vectors
    from .vectors import VectorIndex

MINILM = Model("sentence-transformers/all-MiniLM-L6-v2")
_FAISS_WHEELS = ("faiss", "faiss-cpu", "faiss-gpu")
_GPU_MOST = 2048
"""FAISS returns no more than this on a GPU, so no device is allowed more."""


@dataclass(frozen=True)
class Dense(Retriever):
    """The entries of the keys nearest to the text. A hit scores its cosine similarity."""

    results_version = "dense/1"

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

    def depends_on(self) -> dict[str, str]:
        # Major versions alone, since a minor one changes no more than rounding.
        wheels = (wheel for name in _FAISS_WHEELS for wheel in distributions(name=name))
        faiss = next((wheel.version for wheel in wheels), "unknown") if _uses_faiss() else "unused"
        versions = {"faiss": faiss, "sentence-transformers": version("sentence-transformers")}
        return {library: number.partition(".")[0] for library, number in versions.items()}

    def index(self, entries: Sequence[Entry], cache: Path) -> Search:
        return self.index_on(entries, cache, None)

    def index_on(self, entries: Sequence[Entry], cache: Path, device: str | None) -> Search:
        from .embedding import Embedder

        by_key: dict[str, list[int]] = {}
        for number, entry in enumerate(entries):
            by_key.setdefault((self.embed == "keys" and entry.key) or entry.text, []).append(number)
        members, embed = list(by_key.values()), Embedder(self.model.folder, device)
        index = self._open_index(cache, lambda: embed(list(by_key)), len(members), device)

        def search(queries: Sequence[str]) -> Iterator[list[Hit]]:
            for nearest in index.search(embed(queries), self.k):
                yield [Hit(entry, score) for key, score in nearest for entry in members[key]]

        return search

    def _open_index(
        self, cache: Path, embed_keys: Callable[[], Vectors], count: int, device: str | None
    ) -> BruteForceIndex | VectorIndex:
        if not _uses_faiss():
            from .brute_force import BruteForceIndex

            return BruteForceIndex(cache / "keys.npy", embed_keys)
        from .vectors import VectorIndex

        index = VectorIndex.load(path := cache / "keys.faiss", count)
        if index is None:
            index = VectorIndex.build(embed_keys(), exact=count <= self.exact_up_to)
            index.save(path)
        if device != "cpu":
            index.use_gpu_if_any()
        return index


def _uses_faiss() -> bool:
    return platform.system() != "Darwin"
