"""Exact nearest neighbours in NumPy, for macOS.

There the wheels of FAISS and torch each bring their own OpenMP runtime, and a process that loads
both crashes.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from harness import replacing

from .embedding import Vectors


class BruteForceIndex:
    def __init__(self, path: Path, embed_keys: Callable[[], Vectors]) -> None:
        if not path.is_file():
            with replacing(path) as draft, draft.open("wb") as file:
                np.save(file, embed_keys())
        self._vectors: Vectors = np.load(path)

    def search(self, queries: Vectors, k: int) -> list[list[tuple[int, float]]]:
        """Each query's nearest vectors, best first, with their inner products."""
        found = []
        for query in queries:
            products = self._vectors @ query
            nearest = np.argpartition(-products, min(k, len(products)) - 1)[:k]
            nearest = nearest[np.argsort(-products[nearest], kind="stable")]
            found.append(list(zip(nearest.tolist(), products[nearest].tolist(), strict=True)))
        return found
