"""The decoding loop, and the cache of keys and values that makes each step cheap.

The loop gives an encoder whole rows at every step, so that any injector can generate. The cache
lies below the encoder: the backbone sees that it has read all but a row's last token before.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from .._contracts.nn.tokenizer import Tokenizer, Tokens
from .._contracts.tasks import Decoding
from .prefixes import Reader


class Answer(NamedTuple):
    text: str
    cut: bool
    """Whether it was still going on at the cap on its tokens."""


def decode(
    next_tokens: Callable[[Sequence[int], Sequence[Tokens]], list[int]],
    count: int,
    tokenizer: Tokenizer,
    decoding: Decoding,
    ends: Collection[int],
) -> list[Answer]:
    """`next_tokens` takes the numbers of the unfinished answers, and their tokens so far."""
    written: dict[int, Tokens] = dict.fromkeys(range(count), ())
    answers: dict[int, Answer] = {}
    while written:
        chosen = next_tokens(list(written), list(written.values()))
        for (number, earlier), token in zip(list(written.items()), chosen, strict=True):
            ids = written[number] = earlier if token in ends else (*earlier, token)
            text = tokenizer.decode(ids)
            text = text.lstrip() if decoding.skip_space else text
            stops = [text.index(stop) for stop in decoding.stop if stop in text]
            has_ended = token in ends or bool(stops)
            if has_ended or len(ids) == decoding.max_tokens:
                answers[number] = Answer(text[: min(stops, default=None)].strip(), not has_ended)
                del written[number]
    return [answers[number] for number in range(count)]


class Cache:
    """An encoder may run a model several times in a step, and each such pass has its own."""

    def __init__(self) -> None:
        self._passes: dict[tuple[int, Any], Reader] = {}
        self._done = 0

    @contextmanager
    def step(self) -> Iterator[None]:
        self._done, earlier = 0, ACTIVE_CACHE.set(self)
        try:
            yield
        finally:
            ACTIVE_CACHE.reset(earlier)

    def reader(self, stock: Any, *, is_plain: bool) -> Reader:
        """For the step's next pass."""
        self._done += 1
        return self._passes.setdefault((self._done, stock), Reader(stock, is_plain))


ACTIVE_CACHE: ContextVar[Cache | None] = ContextVar("cache of keys and values", default=None)
