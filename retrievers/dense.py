"""Nearest neighbours among sentence embeddings."""

from __future__ import annotations

import platform
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions, version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from annotated_types import Gt, Le

from harness import Entry, HarnessError, Hit, Model, Passage, Retriever, Search

if TYPE_CHECKING:
    from .brute_force import BruteForceIndex
    from .embedding import Vectors
    from .vectors import VectorIndex

MINILM = Model("sentence-transformers/all-MiniLM-L6-v2")
_FAISS_WHEELS = ("faiss", "faiss-cpu", "faiss-gpu")
_GPU_MOST = 2048
"""FAISS returns no more than this on a GPU, so no device is allowed more."""
_E5 = re.compile(r"(?<![a-z0-9])e5[-_](small|base|large|mistral)|^e5$")
_E5_INSTRUCTION = (
    "Instruct: Given a web search query, retrieve relevant passages that answer the query\nQuery: "
)


@dataclass(frozen=True)
class Dense(Retriever):
    """The entries of the keys nearest to the text. A hit scores its cosine similarity."""

    results_version = "dense/3"
    uses_device = True

    model: Model = MINILM
    k: Annotated[int, Gt(0), Le(_GPU_MOST)] = 8
    embed: Literal["keys", "texts"] = "keys"
    """There are far fewer keys. A passage, or an entry without a key, is embedded by its text."""
    exact_up_to: Annotated[int, Gt(0)] = 100_000
    """A larger index is searched approximately."""
    query_prompt: str | None = "auto"
    """What is put before each query. `auto` is the model's own prompt, if it has one."""
    document_prompt: str | None = "auto"
    """The same for each key or text that is indexed."""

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
        majors = {library: number.partition(".")[0] for library, number in versions.items()}
        # These follow from the model's name, which its digest does not cover.
        prompts = _e5_prompts(self.model)
        return majors | ({"prompts": "".join(prompts)} if any(prompts) else {})

    def index(self, entries: Sequence[Entry], cache: Path) -> Search:
        from .embedding import Embedder

        by_key: dict[str, list[int]] = {}
        for number, entry in enumerate(entries):
            # A passage's key is its document's title, which says little of the passage.
            key = entry.key if self.embed == "keys" and not isinstance(entry, Passage) else ""
            by_key.setdefault(key or entry.text, []).append(number)
        members, embedder = list(by_key.values()), Embedder(self.model.folder, self.device)
        for_query, for_document = embedder.prompts or _e5_prompts(self.model)
        for_query = _prompt(self.query_prompt, for_query)
        for_document = _prompt(self.document_prompt, for_document)
        embedder.check_prompt(for_query, "query_prompt")
        embedder.check_prompt(for_document, "document_prompt")
        index = self._open_index(
            cache, lambda: embedder.documents(list(by_key), for_document), len(members), self.device
        )

        def search(queries: Sequence[str]) -> Iterator[list[Hit]]:
            for nearest in index.search(embedder.queries(queries, for_query), self.k):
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


def _e5_prompts(model: Model) -> tuple[str, str]:
    """The query and document prompts of an E5 model, whose files do not state them."""
    # In the Hub's cache, a model's own folder is named after its commit.
    in_cache = re.search(r"models--([^/\\]+)[/\\]snapshots", str(model))
    name = (in_cache[1] if in_cache else model.name).lower()
    if not _E5.search(name):
        return "", ""
    return (_E5_INSTRUCTION, "") if "instruct" in name else ("query: ", "passage: ")


def _prompt(option: str | None, of_model: str) -> str:
    if option == "auto":
        return of_model
    # The command line strips the space that ends a prompt.
    return f"{option} " if option and not option[-1].isspace() else option or ""


def _uses_faiss() -> bool:
    return platform.system() != "Darwin"
