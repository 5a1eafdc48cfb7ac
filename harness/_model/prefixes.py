"""A decoder's rows that begin alike, merged so that their common prefix is encoded once."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from .._contracts.nn.rows import Row

_WORTH_SHARING = 0.2
"""The least share of a row that must be in a tree already, for the row to join it."""


class Tree:
    """One sequence that holds each distinct prefix of some rows once. It is a trie of tokens."""

    def __init__(self) -> None:
        self.ids: list[int] = []
        self.positions: list[int] = []
        self.paths: list[list[int]] = []
        """For each row, where its tokens are in the sequence."""
        self.reads: list[int] = []
        self._children: dict[tuple[int, int], int] = {}

    def __len__(self) -> int:
        return len(self.ids)

    def shared(self, row: Row) -> list[int]:
        """The path of the longest prefix of the row that the tree has."""
        path, place = [], -1
        for token in _needed(row):
            if (place := self._children.get((place, token), -1)) < 0:
                break
            path.append(place)
        return path

    def add(self, row: Row) -> None:
        path = self.shared(row)
        for token in _needed(row)[len(path) :]:
            self._children[path[-1] if path else -1, token] = len(self.ids)
            self.positions.append(len(path))
            path.append(len(self.ids))
            self.ids.append(token)
        self.paths.append(path)
        self.reads += [path[read] for read in row.reads]

    @property
    def branches(self) -> bool:
        return self.positions[-1] != len(self) - 1

    def visible(self) -> NDArray[np.bool_]:
        """`[tokens, tokens]`: each token sees itself and those before it in its own rows."""
        together = np.zeros((len(self), len(self)), bool)
        for path in self.paths:
            together[np.ix_(path, path)] = True
        return np.tril(together)


def merge_prefixes(rows: Sequence[Row], longest: int) -> list[Tree]:
    """Trees of neighbouring rows, in the rows' order. None with several rows exceeds `longest`."""
    trees: list[Tree] = []
    for row in rows:
        length, shared = len(_needed(row)), len(trees[-1].shared(row)) if trees else 0
        if shared < _WORTH_SHARING * length or len(trees[-1]) + length - shared > longest:
            trees.append(Tree())
        trees[-1].add(row)
    return trees


def common_prefix(rows: Sequence[Row]) -> int:
    """How many tokens all the rows begin with."""
    columns = zip(*(row.ids for row in rows), strict=False)
    return sum(1 for _ in takewhile(lambda tokens: len(set(tokens)) == 1, columns))


def _needed(row: Row) -> tuple[int, ...]:
    """In a decoder, what follows the last read changes nothing that is read."""
    return row.ids[: max(row.reads) + 1]
