"""Top-k search in a bm25s index. It adds up the same scores as bm25s, in the same order.

bm25s's own search partitions all the scores for every query, which takes most of its time on a
large source, and breaks ties in an order that depends on the processor.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import Hit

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
        common = np.flatnonzero(np.diff(matrix["indptr"]) * _COMMON > self._size)
        self._common: dict[int, Scores | None] = dict.fromkeys(common.tolist())

    def best(self, terms: Sequence[int], k: int) -> list[Hit]:
        """The k entries with the highest scores above zero. Of equals, the first come first."""
        scores = self._sum(terms)
        # At least k entries reach the k-th highest of the blocks' maxima, so no lower one counts.
        maxima = scores.reshape(-1, _BLOCKS).max(axis=0)
        floor = np.partition(maxima, -k)[-k] if k <= _BLOCKS else 0
        contenders = np.flatnonzero(scores >= floor if floor else scores)
        best = contenders[np.argsort(-scores[contenders], kind="stable")[:k]]
        return list(map(Hit, best.tolist(), scores[best].tolist()))

    def _sum(self, terms: Sequence[int]) -> Scores:
        scores = np.zeros(self._size, np.float32)
        # Rare terms that follow each other are added in one call, since a call costs the most.
        for is_common, group in groupby(terms, self._common.__contains__):
            if is_common:
                for term in group:
                    scores += self._dense(term)
            else:
                columns = [slice(self._starts[term], self._starts[term + 1]) for term in group]
                entries = np.concatenate([self._entries[column] for column in columns])
                np.add.at(scores, entries, np.concatenate([self._scores[c] for c in columns]))
        return scores

    def _dense(self, term: int) -> Scores:
        if (scores := self._common[term]) is None:
            column = slice(self._starts[term], self._starts[term + 1])
            scores = self._common[term] = np.zeros(self._size, np.float32)
            scores[self._entries[column]] = self._scores[column]
        return scores
