"""Divides rows among forward passes: within the token budget, by length and by common prefix."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, distributed
from torch.utils.checkpoint import checkpoint

from .._contracts.nn.rows import Row

Item = TypeVar("Item")
Tokens = TypeVar("Tokens", bound=Sized)
Read = TypeVar("Read", Row, "Tree")

_BUDGET: ContextVar[int | None] = ContextVar("token budget", default=None)


def divide(
    items: Iterable[Item], counter: Callable[[], Callable[[Item], int]], budget: int
) -> Iterator[list[Item]]:
    """The items in order, in micro-batches that fit. An item that is too large goes alone.

    `counter` starts a micro-batch's count: a function for how many tokens each next item adds.
    """
    micro_batch: list[Item] = []
    tokens, count = 0, counter()
    for item in items:
        tokens += count(item)
        if micro_batch and tokens > budget:
            yield micro_batch
            micro_batch, count = [], counter()
            tokens = count(item)
        micro_batch.append(item)
    yield micro_batch


@contextmanager
def budgeted(tokens: int) -> Iterator[None]:
    """Set the budget for `in_pieces`, however deep in an injector's model that is called."""
    earlier = _BUDGET.set(tokens)
    try:
        yield
    finally:
        _BUDGET.reset(earlier)


def in_pieces(read: Callable[[Sequence[Tokens]], Tensor], rows: Sequence[Tokens]) -> Tensor:
    """`read(rows)` in micro-batches that fit the token budget. `read` must treat rows separately.

    This is activation checkpointing: rows over the budget keep no activations, and the backward
    pass computes them again, a micro-batch at a time and with the same dropout.
    """
    budget = _BUDGET.get()
    if budget is None or sum(map(len, rows)) <= budget:
        return read(rows)
    # The last micro-batch goes backward first, so it keeps its activations and should be full.
    *others, last = [part[::-1] for part in divide(rows[::-1], lambda: len, budget)][::-1]

    def again(part: Sequence[Tokens]) -> Tensor:
        with budgeted(budget):  # The backward pass may run in another thread.
            return read(part)

    return torch.cat([*(recomputed(again, micro_batch) for micro_batch in others), read(last)])


_dividing = [False]
"""Not a context variable, since the backward pass may repeat a pass in another thread."""


@contextmanager
def dividing_passes(enabled: bool) -> Iterator[None]:
    _dividing.append(enabled)
    try:
        yield
    finally:
        _dividing.pop()


def across_devices(read: Callable[[Sequence[Read]], Tensor], rows: Sequence[Read]) -> Tensor:
    """`read(rows)`. If several processes train together, each reads a share, and all get it all."""
    if not _dividing[-1]:
        return read(rows)
    rank, size = distributed.get_rank(), distributed.get_world_size()
    lengths = np.array(list(map(len, rows)))
    owners = (size * (lengths.cumsum() - lengths / 2) / lengths.sum()).astype(int)
    start, end = np.searchsorted(owners, [rank, rank + 1])
    before = np.cumsum([0, *(len(row.reads) for row in rows)]).tolist()
    # A process without a share still makes a pass, since the others need its shards.
    states = read(rows[start:end] or [min(rows, key=len)])[: before[end] - before[start]]
    apply: Callable[..., Tensor] = _Gather.apply
    return apply(states, slice(before[start], before[end]), before[-1])


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, share: slice, total: int) -> Tensor:
        whole, ctx.share = states.new_zeros(total, states.shape[1]), share
        whole[share] = states
        distributed.all_reduce(whole)
        return whole

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        # Gradients are averaged, since every process computes the whole of the head's.
        return gradient[ctx.share] * distributed.get_world_size(), None, None


def over_budget(tokens: int) -> bool:
    """Whether a pass that cannot be divided, such as one long row, must checkpoint its layers."""
    budget = _BUDGET.get()
    return budget is not None and tokens > budget and torch.is_grad_enabled()


def recomputed(compute: Callable[[Item], Any], given: Item) -> Any:
    """`compute(given)`, keeping no activations: the backward pass computes them again."""
    # The marker tells `checkpoint` which device's random state to replay.
    marker = torch.empty(0, device="cuda" if torch.cuda.is_initialized() else "cpu")
    return checkpoint(lambda value, _: compute(value), given, marker, use_reentrant=False)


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


def original_order(groups: Sequence[Sequence[int]], sizes: Sequence[int]) -> NDArray[np.int64]:
    """Undoes the grouping of outputs, when item `i` has `sizes[i]` of them."""
    owners = [item for group in groups for item in group for _ in range(sizes[item])]
    return np.argsort(owners, kind="stable")


_WORTH_SHARING = 0.2
"""The least share of a row that must be in a tree already, for the row to join it."""
_PAIRS_PER_TOKEN = 600
"""Attention computes even the pairs of tokens that it masks. So many cost as much as one token."""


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

    @property
    def row(self) -> Row:
        return Row(tuple(self.ids), len(self), tuple(self.reads))


def visible_in(trees: Sequence[Tree], device: torch.device) -> Tensor:
    """`[trees, 1, longest, longest]`: each token sees itself and those before it in its rows."""
    width = max(map(len, trees))
    together = np.zeros((len(trees), 1, width, width), bool)
    together[..., 0] = True  # Also for padding, since a softmax over nothing is NaN.
    for [block], tree in zip(together, trees, strict=True):
        for path in tree.paths:
            block[np.ix_(path, path)] = True
    return torch.from_numpy(np.tril(together)).to(device, non_blocking=True)


def merge_prefixes(rows: Sequence[Row], longest: int) -> list[Tree]:
    """Trees of neighbouring rows, in the rows' order. None with several rows exceeds `longest`."""
    trees: list[Tree] = []
    for row in rows:
        length, shared = len(_needed(row)), len(trees[-1].shared(row)) if trees else 0
        others, new = len(trees[-1]) - shared if trees else 0, length - shared
        is_worth_it = shared >= max(_WORTH_SHARING * length, others * new / _PAIRS_PER_TOKEN)
        if not is_worth_it or others + length > longest:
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
