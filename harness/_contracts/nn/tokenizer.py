"""Turns text into rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .rows import Row

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Tokens = tuple[int, ...]


class Tokenizer:
    """The model's tokenizer. It turns texts into token ids, and segments of ids into a `Row`."""

    start: int = 1
    """How many special tokens begin a row."""
    separator: Tokens = ()
    """What should follow a description that is put into a row: for a decoder, a line break."""
    end: Tokens = ()
    """What ends a document in a decoder's pretraining."""

    def __init__(self, stock: PreTrainedTokenizerBase) -> None:
        self._stock = stock
        self._known: dict[str, Tokens] = {}
        self._first: int = _either(stock.cls_token_id, stock.bos_token_id)
        self._last: int = _either(stock.sep_token_id, stock.eos_token_id)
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
            for start in range(self.start, len(ids) - len(wanted) + 1):
                end = start + len(wanted)
                edges = (edge for edge in (start, end) if 0 < edge < len(ids))
                if ids[start:end] == wanted and not any(
                    self._one_word(*ids[edge - 1 : edge + 1]) for edge in edges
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
        """The row with one more segment, of type 1. In a decoder it goes first, to be seen."""
        ids = (*row.ids, *self._extra_separators, *segment, self._last)
        return Row(ids, row.first_segment, row.reads)

    def overhead(self, segments: int) -> int:
        """How many special tokens a row of this many segments has."""
        return len(self.row(*[()] * segments))


class DecoderTokenizer(Tokenizer):
    """A row is read at its last token, and has no special tokens but those that begin any text."""

    def __init__(self, stock: PreTrainedTokenizerBase) -> None:
        super().__init__(stock)
        [word, self.separator] = self.encode(["a", "\n"])
        marked = tuple(stock("a")["input_ids"])
        self._begin = marked[: marked.index(word[0])]
        self.start = len(self._begin)
        self.end = () if stock.eos_token_id is None else (stock.eos_token_id,)
        # It has no mask. Injectors use this id for a token whose embedding they replace.
        self.mask_id = _either(stock.bos_token_id, stock.eos_token_id, 0)

    def row(self, *segments: Tokens) -> Row:
        """The segments, a line each. An empty row is the token that begins a document."""
        text = tuple(token for segment in segments for token in (*self.separator, *segment))
        ids = self._begin + text[len(self.separator) :] or (self.mask_id,)
        return Row(ids, len(ids), (len(ids) - 1,))

    def append(self, row: Row, segment: Tokens) -> Row:
        if not segment:
            return row
        line = (*segment, *self.separator)
        if not self.start and row.ids[: row.first_segment] == (self.mask_id,):
            # The token that stood for an empty context would cut the segment off from the rest.
            row, line = replace(row, ids=(line[-1], *row.ids[1:])), line[:-1]
        return row.insert(self.start, *line) if line else row

    def overhead(self, segments: int) -> int:
        return self.start + (segments - 1) * len(self.separator)


def _either(*ids: int | None) -> Any:
    return next((token for token in ids if token is not None), None)
