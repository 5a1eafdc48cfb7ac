"""Groups sequences by length, so that a model which pads them wastes little."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# What one more pass through the model costs, in tokens. A GPU is idle during a small one.
PASS_COST = {"cpu": 48, "cuda": 2048}


def group_by_length(
    lengths: Sequence[int], pass_cost: int, rows: Sequence[int] | None = None
) -> list[list[int]]:
    """The indices in groups of similar length, such that passes and padded tokens cost least.

    `rows` says how many rows of that length each item has.
    """
    order = np.argsort(lengths, kind="stable")
    widths = np.asarray(lengths)[order]
    before = np.cumsum([0, *(np.ones_like(order) if rows is None else np.asarray(rows)[order])])
    # cost[end] is the least for the first `end` items, whose last group starts at starts[end].
    cost, starts = np.zeros(len(order) + 1), [0]
    for end, width in enumerate(widths, start=1):
        options = cost[:end] + pass_cost + (before[end] - before[:end]) * width
        starts.append(int(options.argmin()))
        cost[end] = options[starts[-1]]
    groups, end = [], len(order)
    while end:
        groups.append(order[starts[end] : end].tolist())
        end = starts[end]
    return groups[::-1]


def padded(sequences: Sequence[Sequence[int]], fill: int) -> NDArray[np.int64]:
    """`[sequences, longest]`, filled up on the right."""
    block = np.full((len(sequences), max(map(len, sequences))), fill, np.int64)
    for line, sequence in zip(block, sequences, strict=True):
        line[: len(sequence)] = sequence
    return block


def original_order(groups: Sequence[Sequence[int]], sizes: Sequence[int]) -> NDArray[np.int64]:
    """Undoes the grouping of outputs, when item `i` has `sizes[i]` of them."""
    owners = [item for group in groups for item in group for _ in range(sizes[item])]
    return np.argsort(owners, kind="stable")
