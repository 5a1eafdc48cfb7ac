"""Divides work into micro-batches, so that a forward pass stays within its token budget."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

Item = TypeVar("Item")
Tokens = TypeVar("Tokens", bound=Sized)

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


def over_budget(tokens: int) -> bool:
    """Whether a pass that cannot be divided, such as one long row, must checkpoint its layers."""
    budget = _BUDGET.get()
    return budget is not None and tokens > budget and torch.is_grad_enabled()


def recomputed(compute: Callable[[Item], Any], given: Item) -> Any:
    """`compute(given)`, keeping no activations: the backward pass computes them again."""
    # The marker tells `checkpoint` which device's random state to replay.
    marker = torch.empty(0, device="cuda" if torch.cuda.is_initialized() else "cpu")
    return checkpoint(lambda value, _: compute(value), given, marker, use_reentrant=False)
