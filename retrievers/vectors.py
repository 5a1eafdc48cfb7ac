"""Nearest neighbours through FAISS, which is slow to import and may be absent."""

import math
import sys
from pathlib import Path
from typing import Any, Self

import faiss

from harness import replacing

from .embedding import Vectors

# A task's texts lie far from all keys, so their neighbours spread over many lists.
_SHARE_PROBED = 0.25
_MOST_PROBED_ON_GPU = 2047
"""FAISS limits `nprobe` to 2,048 there, and some of its versions exclude that number."""
_POINTS_PER_LIST = 40
"""The fewest with which FAISS trains a centroid."""


class VectorIndex:
    def __init__(self, index: Any) -> None:
        self._index = index

    @classmethod
    def build(cls, vectors: Vectors, *, exact: bool) -> Self:
        count, size = vectors.shape
        lists = max(1, min(4 * math.isqrt(count), count // _POINTS_PER_LIST))
        # Inverted lists and not a graph, since FAISS runs no graph index on a GPU.
        layout = "Flat" if exact else f"IVF{lists},Flat"
        index: Any = faiss.index_factory(size, layout, faiss.METRIC_INNER_PRODUCT)
        if not exact:
            index.train(vectors)
            index.nprobe = math.ceil(_SHARE_PROBED * lists)
        index.add(vectors)
        return cls(index)

    @classmethod
    def load(cls, path: Path, count: int) -> Self | None:
        """None unless the file holds a complete index of `count` vectors."""
        if not path.is_file():
            return None
        try:
            if (index := faiss.read_index(str(path))).ntotal == count:
                return cls(index)
        except RuntimeError:
            pass
        print(f"{path} is damaged, and will be made again.", file=sys.stderr)
        return None

    def save(self, path: Path) -> None:
        with replacing(path) as draft:
            faiss.write_index(self._index, str(draft))

    def use_gpu_if_any(self) -> None:
        if faiss.get_num_gpus():
            if hasattr(self._index, "nprobe"):
                self._index.nprobe = min(self._index.nprobe, _MOST_PROBED_ON_GPU)
            self._index = faiss.index_cpu_to_all_gpus(self._index, ngpu=1)

    def search(self, queries: Vectors, k: int) -> list[list[tuple[int, float]]]:
        """Each query's nearest vectors, best first, with their inner products."""
        scores, found = self._index.search(queries, k)
        # FAISS pads a short result with -1, which as an index would pick the last entry.
        return [
            [
                (number, score)
                for number, score in zip(numbers, products, strict=True)
                if number >= 0
            ]
            for numbers, products in zip(found.tolist(), scores.tolist(), strict=True)
        ]
