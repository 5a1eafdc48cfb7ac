"""Rows of tokens, and how a batch of them is laid end to end with no padding."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

Value = TypeVar("Value", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Row:
    """One input sequence as token ids, with its special tokens."""

    ids: tuple[int, ...]
    first_segment: int
    """How many tokens have type 0. The rest have type 1, or in a decoder are the candidate's."""
    reads: tuple[int, ...] = (0,)
    """The positions whose final hidden states the head reads: the first token, or the masks.

    In a decoder: the last token, or each one that predicts a token of the candidate.
    """

    def __len__(self) -> int:
        return len(self.ids)

    def insert(self, position: int, token: int, *more: int) -> "Row":
        """With those tokens before `position`. `reads` still points at the same tokens."""
        added = 1 + len(more)
        return Row(
            (*self.ids[:position], token, *more, *self.ids[position:]),
            self.first_segment + added * (position < self.first_segment),
            tuple(read + added * (read >= position) for read in self.reads),
        )

    def reading_all(self) -> "Row":
        """With every position in `reads`, as a teacher needs. Tokens added later are not read."""
        return Row(self.ids, self.first_segment, tuple(range(len(self))))


def distinct(values: Iterable[Value]) -> tuple[list[Value], list[int]]:
    """The values without repeats, and where each of the originals is among them."""
    places: dict[Value, int] = {}
    where = [places.setdefault(value, len(places)) for value in values]
    return list(places), where


Integers = NDArray[np.int64]

# Rows whose lengths round up to the same multiple share one attention call. A CPU pays for
# every padded token and little for a call; a GPU is the other way round.
_LENGTH_STEP = {"cpu": 1, "cuda": 128}


def indices(values: ArrayLike, device: torch.device) -> Tensor:
    """Whole numbers as a tensor on the device, sent without waiting for its queued work."""
    tensor = torch.from_numpy(np.asarray(values, dtype=np.int64))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


class Blocks:
    """Rearranges packed `[tokens, ...]` into one block of equal rows per group, and back."""

    def __init__(
        self, starts: Integers, lengths: Integers, groups: Sequence[slice], device: torch.device
    ) -> None:
        sources, real = [], []
        for group in groups:
            columns = np.arange(lengths[group].max())
            real.append(columns < lengths[group, None])
            sources.append(np.where(real[-1], starts[group, None] + columns, 0).ravel())
        self.shapes = [block.shape for block in real]
        self.sizes = [block.size for block in real]
        self.masks = [None if block.all() else indices(block, device).bool() for block in real]
        """Per block, which places hold a real token; None if all do."""
        self._biases: dict[torch.dtype, list[Tensor | None]] = {}

        source = np.concatenate(sources)
        self._gather = self._scatter = None
        if not np.array_equal(source, np.arange(lengths.sum())):
            kept = np.flatnonzero(np.concatenate([block.ravel() for block in real]))
            self._gather = indices(source, device)
            self._scatter = indices(kept[np.argsort(source[kept])], device)

    def pad(self, packed: Tensor) -> Tensor:
        return packed if self._gather is None else packed.index_select(0, self._gather)

    def unpad(self, padded: Tensor) -> Tensor:
        return padded if self._scatter is None else padded.index_select(0, self._scatter)

    def biases(self, dtype: torch.dtype) -> list[Tensor | None]:
        """`masks` as terms for attention's logits, which every layer would otherwise make anew."""
        if dtype not in self._biases:
            self._biases[dtype] = [
                None if real is None else real[:, None, None].float().log().to(dtype)
                for real in self.masks
            ]
        return self._biases[dtype]

    def split(self, padded: Tensor) -> list[Tensor]:
        """Views of `[places, heads, size]`, as one `[rows, heads, width, size]` per block."""
        # The backward pass of a split copies, even if there is just one part.
        parts = padded.split_with_sizes(self.sizes) if len(self.sizes) > 1 else [padded]
        blocks = zip(parts, self.shapes, strict=True)
        return [torch.unflatten(block, 0, shape).transpose(1, 2) for block, shape in blocks]


@dataclass(frozen=True)
class Layout:
    queries: Blocks
    keys: Blocks


class Packed:
    """Rows as flat `[tokens]` tensors with no padding: `ids`, `positions` and `types`.

    The rows are sorted by length, so find each one by `starts`.
    """

    def __init__(self, rows: Sequence[Row], device: torch.device) -> None:
        self.rows, self._device = rows, device
        lengths = np.array([len(row) for row in rows])
        self._order = np.argsort(lengths, kind="stable")
        self._lengths = lengths[self._order]
        self._sorted_starts = np.cumsum(self._lengths) - self._lengths
        self.starts: Integers = self._sorted_starts[np.argsort(self._order)]
        """Where each row begins, in the order given."""

        ordered = [rows[index] for index in self._order]
        ids = np.fromiter(chain.from_iterable(row.ids for row in ordered), np.int64)
        positions = np.arange(len(ids)) - np.repeat(self._sorted_starts, self._lengths)
        types = positions >= np.repeat([row.first_segment for row in ordered], self._lengths)
        self.ids, self.positions, self.types = indices([ids, positions, types], device)

    @cached_property
    def reads(self) -> Tensor:
        """Where the rows' `reads` lie, row after row."""
        rows = zip(self.starts.tolist(), self.rows, strict=True)
        return indices([start + read for start, row in rows for read in row.reads], self._device)

    @cached_property
    def owners(self) -> Tensor:
        """Which row each token is in."""
        return indices(np.repeat(self._order, self._lengths), self._device)

    @cached_property
    def real(self) -> Tensor:
        """`[rows, longest]`: where `pad` puts a token, and not padding."""
        lengths = np.array([len(row) for row in self.rows])
        return indices(np.arange(lengths.max()) < lengths[:, None], self._device).bool()

    def pad(self, packed: Tensor) -> Tensor:
        """`[tokens, ...]` as `[rows, longest, ...]`, in the order given, with zeros at the end."""
        block = packed.new_zeros(*self.real.shape, *packed.shape[1:])
        return block.index_put((self.owners, self.positions), packed)

    def unpad(self, padded: Tensor) -> Tensor:
        return padded[self.owners, self.positions]

    @cached_property
    def _groups(self) -> list[slice]:
        steps = (self._lengths - 1) // _LENGTH_STEP[self._device.type]
        edges = [0, *(np.flatnonzero(np.diff(steps)) + 1), len(steps)]
        return [slice(start, end) for start, end in pairwise(edges)]

    @cached_property
    def _tokens(self) -> Blocks:
        return Blocks(self._sorted_starts, self._lengths, self._groups, self._device)

    @cached_property
    def _reads(self) -> Blocks:
        counts = np.array([len(row.reads) for row in self.rows])
        starts = np.cumsum(counts) - counts
        return Blocks(starts[self._order], counts[self._order], self._groups, self._device)

    def _layout(self, *, reads_only: bool) -> Layout:
        return Layout(self._reads if reads_only else self._tokens, self._tokens)
