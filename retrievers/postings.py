"""Top-k search in a bm25s index. It adds up the same scores as bm25s, in the same order.

bm25s's own search partitions all the scores for every query, which takes most of its time on a
large source, and breaks ties in an order that depends on the processor.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float32]

_BLOCKS = 1024
_COMMON = 16
"""A term in more than one entry in this many is faster to add as a dense vector."""


class Postings:
    def __init__(self, matrix: Mapping[str, Any]) -> None:
        """`matrix` is sparse, with a column per term: its score in each entry that has it."""
        self._scores, self._entries = matrix["data"], matrix["indices"]
        self._starts = matrix["indptr"].tolist()
        self._size = -(-matrix["num_docs"] // _BLOCKS) * _BLOCKS
        self._dense: dict[int, Scores] = {}

    def best(self, terms: Sequence[int], k: int) -> list[tuple[int, float]]:
        """The k entries with the highest scores above zero. Of equals, the first come first."""
        scores = np.zeros(self._size, np.float32)
        for term in terms:
            self._add(term, scores)
        # At least k entries reach the k-th highest of the blocks' maxima, so no lower one counts.
        maxima = scores.reshape(-1, _BLOCKS).max(axis=0)
        floor = np.partition(maxima, -k)[-k] if k <= _BLOCKS else 0
        contenders = np.flatnonzero(scores >= floor if floor else scores)
        best = contenders[np.argsort(-scores[contenders], kind="stable")[:k]]
        return list(zip(best.tolist(), scores[best].tolist(), strict=True))

    def _add(self, term: int, scores: Scores) -> None:
        column = slice(*self._starts[term : term + 2])
        if (column.stop - column.start) * _COMMON <= self._size:
            np.add.at(scores, self._entries[column], self._scores[column])
            return
        if term not in self._dense:
            self._dense[term] = np.zeros_like(scores)
            self._dense[term][self._entries[column]] = self._scores[column]
        scores += self._dense[term]
