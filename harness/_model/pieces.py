"""Divides work so that a pass holds no more tokens than its budget."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from .rows import Row

Item = TypeVar("Item")

_BUDGET: ContextVar[int | None] = ContextVar("token budget", default=None)


def divide(
    items: Iterable[Item], counter: Callable[[], Callable[[Item], int]], budget: int
) -> Iterator[list[Item]]:
    """The items in order, in runs that fit. One that is too large by itself is a run alone.

    `counter` starts a run's count: a function that says how many tokens each next item adds.
    """
    piece: list[Item] = []
    held, count = 0, counter()
    for item in items:
        held += count(item)
        if piece and held > budget:
            yield piece
            piece, count = [], counter()
            held = count(item)
        piece.append(item)
    yield piece


@contextmanager
def budgeted(tokens: int) -> Iterator[None]:
    """Set the budget for `in_pieces`, however deep in an injector's model that is called."""
    earlier = _BUDGET.set(tokens)
    try:
        yield
    finally:
        _BUDGET.reset(earlier)


def in_pieces(read: Callable[[Sequence[Row]], Tensor], rows: Sequence[Row]) -> Tensor:
    """`read(rows)`, for a `read` that treats each row apart, within the trainer's token budget.

    Rows over the budget keep no activations. The backward pass computes those again, a piece at a
    time and with the same dropout.
    """
    budget = _BUDGET.get()
    if budget is None or sum(map(len, rows)) <= budget:
        return read(rows)
    # The last piece is the first to go backward, so it can keep its own. That makes it a full one.
    *others, last = [piece[::-1] for piece in divide(rows[::-1], lambda: len, budget)][::-1]
    # The marker tells `checkpoint` which device's random state to replay.
    marker = torch.empty(0, device="cuda" if torch.cuda.is_initialized() else "cpu")
    outputs = [
        checkpoint(lambda piece, _: read(piece), piece, marker, use_reentrant=False)
        for piece in others
    ]
    return torch.cat([*outputs, read(last)])
