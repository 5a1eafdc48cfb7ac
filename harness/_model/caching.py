"""The cache of keys and values that makes each step of decoding cheap.

The decoding loop gives an encoder whole rows at every step, so that any injector can generate. The
cache lies below the encoder: the backbone sees that it has read all but a row's last token before.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache, DynamicLayer

from .._contracts.nn.backbone import Prefix
from .._contracts.nn.rows import Packed, Row, indices
from .._contracts.nn.tokenizer import Tokens
from .attention import Sequences, attending_stepwise
from .batching import divide, merge_prefixes
from .passes import Pass
from .prefixes import as_cache, padded_left, prefix_mask, read_on

_SPARE = 32
"""How many tokens a layer's cache grows by."""
_WORTH_IT = 0.75
"""Rows that have ended are taken out only if that leaves less than this share of them."""
_TOKENS_AT_ONCE = {"cpu": 1024, "cuda": 8192}
"""Prompts are read in parts, which a CPU can keep in its caches."""


@dataclass
class Reader:
    """Reads rows that grow by a token at each step. Its cache is padded on the left."""

    stock: Any
    is_plain: bool = False
    """Whether the model takes a prefix and an attention function of ours, which is faster."""
    largest_tree: int = 0
    """For a plain model: rows with a common start are read as one tree of up to so many tokens."""
    _places: dict[Tokens, int] = field(default_factory=dict)
    _cache: Any = None
    _mask: Tensor = field(default_factory=lambda: torch.empty(0))

    def read(self, rows: Sequence[Row], prefix: Prefix | None = None) -> Tensor:
        """Each row's last state. Only a last token is computed, if every row has one more."""
        places = [self._places.get(row.ids[:-1], -1) for row in rows]
        if -1 not in places:
            places = self._without_ended(places)
            states = self._step(dict(zip(places, (row.ids[-1] for row in rows), strict=True)))
        elif self.is_plain and prefix is None:
            order = sorted(range(len(rows)), key=lambda number: rows[number].ids)
            places = np.argsort(order).tolist()
            states = self._begin_unpadded([rows[number].ids for number in order])
        else:
            places, states = list(range(len(rows))), self._begin(rows, prefix)
        self._places = {row.ids: place for place, row in zip(places, rows, strict=True)}
        return states.index_select(0, indices(places, states.device))

    @property
    def _device(self) -> torch.device:
        device: torch.device = self.stock.get_input_embeddings().weight.device
        return device

    def _begin(self, rows: Sequence[Row], prefix: Prefix | None) -> Tensor:
        (ids, self._mask), self._cache = padded_left([r.ids for r in rows], self._device), None
        if prefix:
            self._cache = as_cache(prefix, len(rows), _GrowingLayer)
            self._mask = torch.cat([prefix_mask(prefix, len(rows)), self._mask], dim=1)
        states, self._cache = read_on(self.stock, ids, self._mask, self._cache)
        return states

    def _begin_unpadded(self, rows: Sequence[Tokens]) -> Tensor:
        """Each distinct start is computed once, and its keys and values go to every row with it."""
        device, width, states = self._device, max(map(len, rows)), list[Tensor]()
        trees = merge_prefixes([Row(r, len(r), (len(r) - 1,)) for r in rows], self.largest_tree)
        self._cache, (_, self._mask) = DynamicCache(), padded_left(rows, device)
        self._cache.layers, first = [], 0
        for part in divide(trees, lambda: len, _TOKENS_AT_ONCE[device.type]):
            packed, kept = Packed([tree.row for tree in part], device), list[Sequence[Tensor]]()
            sequences = Sequences(packed, part if any(t.branches for t in part) else (), kept)
            states.append(Pass(self.stock, sequences, True).read())
            paths = [
                np.pad(np.add(path, start), (width - len(path), 0))
                for tree, start in zip(part, packed.starts, strict=True)
                for path in tree.paths
            ]
            tokens = indices(np.stack(paths), device)
            if not first:
                self._cache.layers = [_GrowingLayer.empty(len(rows), width, *kv) for kv in kept]
            for layer, computed in zip(self._cache.layers, kept, strict=True):
                for cached, own in zip((layer.keys, layer.values), computed, strict=True):
                    cached[first : first + len(paths)] = own[tokens].transpose(1, 2)
            first += len(paths)
        return torch.cat(states)

    def _without_ended(self, places: list[int]) -> list[int]:
        """Taking rows out copies the cache, so a few that have ended stay in it."""
        if len(set(places)) == len(places) >= _WORTH_IT * len(self._mask):
            return places
        self._cache.reorder_cache(kept := indices(places, self._mask.device))
        self._mask = self._mask[kept]
        return list(range(len(places)))

    def _step(self, tokens: dict[int, int]) -> Tensor:
        ids = indices([[tokens.get(n, 0)] for n in range(len(self._mask))], self._mask.device)
        self._mask = torch.cat([self._mask, torch.ones_like(ids)], dim=1)
        with attending_stepwise(self.stock.config.get_text_config(), enabled=self.is_plain):
            states, self._cache = read_on(self.stock, ids, self._mask, self._cache)
        return states


class _GrowingLayer(DynamicLayer):
    """transformers' own layer copies all its keys and values to add one token."""

    _buffers: Sequence[Tensor] = ()
    _view: Tensor | None = None

    @classmethod
    def empty(cls, rows: int, tokens: int, keys: Tensor, values: Tensor) -> "_GrowingLayer":
        """For the caller to fill with such keys and values, which are `[tokens, heads, size]`."""
        layer = cls()
        layer.lazy_initialization(keys, values)
        layer._buffers = [_buffer(own, rows, tokens) for own in (keys, values)]
        layer._show(tokens)
        return layer

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        keys, values = key_states, value_states
        if not self.is_initialized:
            self.lazy_initialization(keys, values)
        start = self.get_seq_length()
        end = start + keys.shape[2]
        if self.keys is not self._view or end > self._buffers[0].shape[2]:
            self._buffers = [_buffer(new, len(new), end) for new in (keys, values)]
            for buffer, old in zip(self._buffers, (self.keys, self.values), strict=True):
                if start and old is not None:
                    buffer[:, :, :start] = old
        for buffer, new in zip(self._buffers, (keys, values), strict=True):
            buffer[:, :, start:end] = new
        return self._show(end)

    def _show(self, tokens: int) -> tuple[Tensor, Tensor]:
        keys, values = (buffer[:, :, :tokens] for buffer in self._buffers)
        self._view, self.keys, self.values = keys, keys, values
        return keys, values


def _buffer(like: Tensor, rows: int, tokens: int) -> Tensor:
    kind = like.device.type
    # Attention would cast it at every step.
    dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None
    return like.new_empty(rows, like.shape[1], tokens + _SPARE, like.shape[-1], dtype=dtype)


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

    def reader(self, new: Reader) -> Reader:
        """For the step's next pass: the one that it had in earlier steps, or else `new`."""
        self._done += 1
        return self._passes.setdefault((self._done, new.stock), new)


ACTIVE_CACHE: ContextVar[Cache | None] = ContextVar("cache of keys and values", default=None)
