"""Turns text into rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .rows import Row

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Tokens = tuple[int, ...]


class Tokenizer:
    def __init__(self, stock: PreTrainedTokenizerBase) -> None:
        self._stock = stock
        self._known: dict[str, Tokens] = {}
        self._first: int = stock.cls_token_id
        self._last: int = stock.sep_token_id
        # BERT has one separator between segments, and RoBERTa two.
        self._extra_separators = (self._last,) * (stock.num_special_tokens_to_add(pair=True) - 3)
        self.mask_id: int = stock.mask_token_id
        self.size = len(stock)

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        """Token ids without special tokens. A text is tokenised once, however often it comes."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            encoded = self._stock(new, add_special_tokens=False, verbose=False)["input_ids"]
            self._known.update(zip(new, map(tuple, encoded), strict=True))
        return [self._known[text] for text in texts]

    def row(self, *segments: Tokens) -> Row:
        """`[CLS] a [SEP] b [SEP] ...`, in this model's special tokens."""
        row = Row((self._first, *segments[0], self._last), len(segments[0]) + 2)
        for segment in segments[1:]:
            row = self.append(row, segment)
        return row

    def append(self, row: Row, segment: Tokens) -> Row:
        """The row with one more segment, of type 1."""
        ids = (*row.ids, *self._extra_separators, *segment, self._last)
        return Row(ids, row.first_segment, row.reads)

    def overhead(self, segments: int) -> int:
        """How many special tokens a row of this many segments has."""
        return len(self.row(*[()] * segments))
