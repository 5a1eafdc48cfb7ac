"""Greedy decoding, and the cache of keys and values that makes each step cheap.

The decoding loop gives an encoder whole rows at every step, so that any injector can generate. The
cache lies below the encoder: the backbone sees that it has read all but a row's last token before.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from inspect import signature
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._contracts.nn.rows import Row, indices
from .._contracts.nn.tokenizer import Tokenizer, Tokens
from .._contracts.tasks import Decoding


class Answer(NamedTuple):
    text: str
    cut: bool
    """Whether it was still going on at the cap on its tokens."""


def greedy(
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


@dataclass
class Prefixes:
    """transformers' own cache for the rows of one pass, which are padded on the left."""

    stock: Any
    places: dict[Tokens, int] = field(default_factory=dict)
    _cache: Any = None
    _mask: Tensor = field(default_factory=lambda: torch.empty(0))

    @cached_property
    def _keyword(self) -> str:
        """transformers has renamed it."""
        is_new = "cache" in signature(type(self.stock).forward).parameters
        return "cache" if is_new else "past_key_values"

    def read(self, rows: Sequence[Row]) -> Tensor:
        """Each row's last state. Only a last token is computed, if every row has one more."""
        embeddings = self.stock.get_input_embeddings()
        device, earlier = embeddings.weight.device, [self.places.get(r.ids[:-1]) for r in rows]
        if None in earlier:
            width, self._cache = max(map(len, rows)), None
            ids = indices([(0,) * (width - len(row)) + row.ids for row in rows], device)
            self._mask = indices([[0] * (width - len(r)) + [1] * len(r) for r in rows], device)
        else:
            ids = indices([row.ids[-1:] for row in rows], device)
            if earlier != list(range(len(self._mask))):  # Some answers have ended.
                self._cache.reorder_cache(kept := indices(earlier, device))  # type: ignore[arg-type]
                self._mask = self._mask[kept]
            self._mask = torch.cat([self._mask, torch.ones_like(ids)], dim=1)
        positions = (self._mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        # The residual stream is in fp32, as in every other pass.
        with embeddings.register_forward_hook(lambda _, __, embedded: embedded.float()):
            output = self.stock(
                input_ids=ids,
                attention_mask=self._mask,
                position_ids=positions,
                use_cache=True,
                **{self._keyword: self._cache},
            )
        self._cache = output[self._keyword]
        self.places = {row.ids: place for place, row in enumerate(rows)}
        states: Tensor = output.last_hidden_state[:, -1].float()
        return states


class Cache:
    """An encoder may run a model several times in a step, and each such pass has its own."""

    def __init__(self) -> None:
        self._passes: dict[tuple[int, Any], Prefixes] = {}
        self._done = 0

    @contextmanager
    def step(self) -> Iterator[None]:
        self._done, earlier = 0, ACTIVE_CACHE.set(self)
        try:
            yield
        finally:
            ACTIVE_CACHE.reset(earlier)

    def read(self, stock: Any, rows: Sequence[Row]) -> Tensor:
        self._done += 1
        return self._passes.setdefault((self._done, stock), Prefixes(stock)).read(rows)


ACTIVE_CACHE: ContextVar[Cache | None] = ContextVar("cache of keys and values", default=None)
