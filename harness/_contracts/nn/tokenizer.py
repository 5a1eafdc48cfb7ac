"""Turns text into rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .rows import Row

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Tokens = tuple[int, ...]


class Tokenizer:
    """The model's tokenizer. It turns texts into token ids, and segments of ids into a `Row`."""

    def __init__(self, stock: PreTrainedTokenizerBase) -> None:
        self._stock = stock
        self._known: dict[str, Tokens] = {}
        self._first: int = stock.cls_token_id
        self._last: int = stock.sep_token_id
        # BERT has one separator between segments, and RoBERTa two.
        self._extra_separators = (self._last,) * (stock.num_special_tokens_to_add(pair=True) - 3)
        self.mask_id: int = stock.mask_token_id
        self.unknown_id: int | None = stock.unk_token_id
        self.size = len(stock)

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        """Token ids without special tokens. A text is tokenised once, however often it comes."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            encoded = self._stock(new, add_special_tokens=False, verbose=False)["input_ids"]
            self._known.update(zip(new, map(tuple, encoded), strict=True))
        return [self._known[text] for text in texts]

    def encode_span(self, text: str, start: int, end: int) -> tuple[Tokens, list[int]]:
        """The text's token ids, and the places among them of `text[start:end]`."""
        encoded = self._stock(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        offsets = enumerate(encoded["offset_mapping"])
        inside = [place for place, (left, right) in offsets if left < end and right > start]
        return tuple(encoded["input_ids"]), inside

    def find(self, row: Row, phrase: str) -> list[int]:
        """The positions of the phrase's tokens, wherever the row has it as whole words."""
        ids, found = row.ids, set[int]()
        # RoBERTa spells a word differently after a space.
        for wanted in set(self.encode([phrase, f" {phrase}"])):
            for start in range(1, len(ids) - len(wanted)):
                end = start + len(wanted)
                if ids[start:end] == wanted and not any(
                    self._one_word(*ids[edge - 1 : edge + 1]) for edge in (start, end)
                ):
                    found.update(range(start, end))
        return sorted(found)

    def _one_word(self, left: int, right: int) -> bool:
        before, both = str(self._stock.decode([left])), str(self._stock.decode([left, right]))
        return before[-1:].isalnum() and both[len(before) :][:1].isalnum()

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
