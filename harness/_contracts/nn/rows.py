"""A row: one sequence of tokens, before it reaches a device."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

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


def distinct(values: Iterable[Value]) -> tuple[list[Value], list[int]]:
    """The values without repeats, and where each of the originals is among them."""
    places: dict[Value, int] = {}
    where = [places.setdefault(value, len(places)) for value in values]
    return list(places), where
