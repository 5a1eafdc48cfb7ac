"""Keeps the keys and values of tokens that a decoder has read, so that it reads each only once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from inspect import signature
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from transformers import DynamicCache, DynamicLayer

from .._contracts.nn.backbone import Prefix
from .._contracts.nn.rows import Row, indices
from .._contracts.nn.tokenizer import Tokens
from . import architecture
from .attention import attending_stepwise
from .batching import common_prefix

_SPARE = 32
"""How many tokens a layer's cache grows by."""
_WORTH_IT = 0.75
"""Rows are rearranged only if that leaves less than this share of the work."""


def cache_keyword(stock: Any) -> str:
    """transformers has renamed it."""
    return "cache" if "cache" in signature(type(stock).forward).parameters else "past_key_values"


def read_prefix(stock: Any, rows: Sequence[Tokens]) -> Prefix:
    device, own = stock.get_input_embeddings().weight.device, DynamicCache()
    with torch.no_grad():
        _call(stock, *_padded(rows, device), own)
    layers: list[Any] = own.layers
    keys, values = ([getattr(layer, part) for layer in layers] for part in ("keys", "values"))
    return Prefix(keys, values, list(map(len, rows)))


def as_cache(prefix: Prefix, rows: int, layer: type[DynamicLayer] = DynamicLayer) -> Any:
    own: Any = DynamicCache()
    own.layers = [layer() for _ in prefix.keys]
    for each, *parts in zip(own.layers, prefix.keys, prefix.values, strict=True):
        each.update(*(part.expand(rows, -1, -1, -1) for part in parts))
    return own


def prefix_mask(prefix: Prefix, rows: int) -> Tensor:
    """`[rows, tokens]`, which is 0 for padding."""
    width = prefix.keys[0].shape[2]
    mask = [[0] * (width - length) + [1] * length for length in prefix.lengths]
    return indices(mask, prefix.keys[0].device).expand(rows, -1)


@dataclass
class Reader:
    """Reads rows that grow by a token at each step. They are padded on the left."""

    stock: Any
    is_plain: bool = False
    """Whether the model takes a prefix and an attention function of ours, which is faster."""
    _places: dict[Tokens, int] = field(default_factory=dict)
    _cache: Any = None
    _mask: Tensor = field(default_factory=lambda: torch.empty(0))

    def read(self, rows: Sequence[Row], prefix: Prefix | None = None) -> Tensor:
        """Each row's last state. Only a last token is computed, if every row has one more."""
        places = [self._places.get(row.ids[:-1], -1) for row in rows]
        if -1 in places:
            places, states = list(range(len(rows))), self._begin(rows, prefix)
        else:
            places = self._without_ended(places)
            states = self._step(dict(zip(places, (row.ids[-1] for row in rows), strict=True)))
        self._places = {row.ids: place for place, row in zip(places, rows, strict=True)}
        return states.index_select(0, indices(places, states.device))

    def _begin(self, rows: Sequence[Row], prefix: Prefix | None) -> Tensor:
        device, tails = self.stock.get_input_embeddings().weight.device, [row.ids for row in rows]
        if prefix is None and (heads := self._shared_starts(rows)):
            tails = [tail[len(head) :] for head, tail in zip(heads, tails, strict=True)]
            distinct = list(dict.fromkeys(heads))
            keys, values, _ = read_prefix(self.stock, distinct)
            which = indices([distinct.index(head) for head in heads], device)
            keys, values = ([layer[which] for layer in part] for part in (keys, values))
            prefix = Prefix(keys, values, list(map(len, heads)))
        (ids, self._mask), self._cache = _padded(tails, device), None
        if prefix:
            self._cache = as_cache(prefix, len(rows), _GrowingLayer)
            self._mask = torch.cat([prefix_mask(prefix, len(rows)), self._mask], dim=1)
        elif self.is_plain:
            self._cache = DynamicCache()
            self._cache.layer_class_to_replicate = _GrowingLayer
        states, self._cache = _call(self.stock, ids, self._mask, self._cache)
        return states

    def _shared_starts(self, rows: Sequence[Row]) -> list[Tokens]:
        """For each row, a start that it shares with others. Empty if that would save little."""
        longest = max(map(len, rows))
        # Padding then lies between a row's two parts, and a window would count it.
        window = architecture.window(self.stock.config.get_text_config())
        if not self.is_plain or window:
            return []
        heads = _common_starts(rows)
        tail = max(len(row) - len(head) for row, head in zip(rows, heads, strict=True))
        work = len(set(heads)) * max(map(len, heads)) + len(rows) * tail
        return heads if all(heads) and work < _WORTH_IT * len(rows) * longest else []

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
            states, self._cache = _call(self.stock, ids, self._mask, self._cache)
        return states


def _common_starts(rows: Sequence[Row]) -> list[Tokens]:
    """Divides the sorted rows into the runs whose common starts save the most tokens."""
    ordered = sorted({Row(row.ids[:-1], 0) for row in rows}, key=lambda row: row.ids)
    common = [common_prefix(pair) for pair in pairwise(ordered)]
    best: list[tuple[int, int, int]] = [(0, 0, 0)]  # Tokens saved, the last run's start and head.
    for end, last in enumerate(ordered):
        head, options = len(last), [(best[end][0], end, len(last))]
        for start in reversed(range(end)):
            head = min(head, common[start])
            options.append((best[start][0] + (end - start) * head, start, head))
        best.append(max(options))
    heads, end = dict[Tokens, Tokens](), len(ordered)
    while end:
        _, start, head = best[end]
        heads |= {row.ids: row.ids[:head] for row in ordered[start:end]}
        end = start
    return [heads[row.ids[:-1]] for row in rows]


def _padded(rows: Sequence[Tokens], device: torch.device) -> tuple[Tensor, Tensor]:
    width = max(map(len, rows))
    ids = indices([(0,) * (width - len(row)) + row for row in rows], device)
    return ids, indices([[0] * (width - len(row)) + [1] * len(row) for row in rows], device)


def _call(stock: Any, ids: Tensor, mask: Tensor, earlier: Any) -> tuple[Tensor, Any]:
    """The last states, and the cache with these tokens in it."""
    positions, keyword = (mask.cumsum(1) - 1).clamp(min=0), cache_keyword(stock)
    # The residual stream is in fp32, as in every other pass.
    with stock.get_input_embeddings().register_forward_hook(lambda _, __, given: given.float()):
        output = stock(
            input_ids=ids,
            attention_mask=mask,
            position_ids=positions[:, -ids.shape[1] :],
            use_cache=True,
            **{keyword: earlier},
        )
    return output.last_hidden_state[:, -1].float(), output[keyword]


class _GrowingLayer(DynamicLayer):
    """transformers' own layer copies all its keys and values to add one token."""

    _buffers: Sequence[Tensor] = ()
    _view: Tensor | None = None

    def update(
        self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Tensor, Tensor]:
        keys, values = key_states, value_states
        if not self.is_initialized:
            self.lazy_initialization(keys, values)
        start, kind = self.get_seq_length(), keys.device.type
        end = start + keys.shape[2]
        if self.keys is not self._view or end > self._buffers[0].shape[2]:
            # Attention would cast them at every step.
            dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else None
            self._buffers = [
                new.new_empty(*new.shape[:2], end + _SPARE, new.shape[3], dtype=dtype)
                for new in (keys, values)
            ]
            for buffer, old in zip(self._buffers, (self.keys, self.values), strict=True):
                if start and old is not None:
                    buffer[:, :, :start] = old
        for buffer, new in zip(self._buffers, (keys, values), strict=True):
            buffer[:, :, start:end] = new
        self._view, all_values = (buffer[:, :, :end] for buffer in self._buffers)
        self.keys, self.values = self._view, all_values
        return self._view, all_values
