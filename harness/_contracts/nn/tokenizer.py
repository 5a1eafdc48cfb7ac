"""Turns text into rows."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import regex

from ..answers import UNSPACED
from .rows import Row

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

Tokens = tuple[int, ...]

MARK = "\ud800"
"""Stands before each control token of a prompt's template. It is half a character, so no text that
a tokenizer accepts can have it."""
LINES = "\ud801"
"""Stands in a prompt where descriptions go, if that is not at its start."""
_IN_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]{2}")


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
        added = (t.content for t in stock.added_tokens_decoder.values() if t.special)
        controls = sorted({*stock.all_special_tokens, *added}, key=len, reverse=True)
        self._control = re.compile("|".join(map(re.escape, controls)) or "(?!)")
        ids = zip(cast(list[int], stock.convert_tokens_to_ids(controls)), controls, strict=True)
        self._control_ids = {token: text for token, text in ids if token != self.unknown_id}

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        """Token ids without special tokens: "[SEP]" or "</s>" in a text is spelt out as text.

        A text is tokenised once, however often it comes.
        """
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            self._known.update(zip(new, self._encode_new(new), strict=True))
        return [self._known[text] for text in texts]

    def _encode_new(self, texts: list[str]) -> list[Tokens]:
        return [
            tuple(token for given in ids for token in self._spelt_out(given))
            if self._control_ids.keys() & ids
            else tuple(ids)
            for ids in self._call(texts, split_special_tokens=True)["input_ids"]
        ]

    def _call(self, texts: str | list[str], **options: bool) -> Any:
        return self._stock(texts, add_special_tokens=False, verbose=False, **options)

    def _spelt_out(self, token: int) -> Tokens:
        """A vocabulary such as XLM-R's also finds its control tokens as ordinary pieces."""
        if len(text := self._control_ids.get(token, "")) < 2:
            return (token,)
        return tuple(piece for part in self.encode([text[0], text[1:]]) for piece in part)

    def _with_offsets(self, text: str) -> Iterator[tuple[int, int, int]]:
        encoded = self._call(text, split_special_tokens=True, return_offsets_mapping=True)
        for given, (start, end) in zip(
            encoded["input_ids"], encoded["offset_mapping"], strict=True
        ):
            yield from ((token, start, end) for token in self._spelt_out(given))

    def encode_span(self, text: str, start: int, end: int) -> tuple[Tokens, list[int]]:
        """The text's token ids, and the places among them of `text[start:end]`."""
        tokens = list(self._with_offsets(text))
        inside = [i for i, (_, left, right) in enumerate(tokens) if left < end and right > start]
        return tuple(token for token, *_ in tokens), inside

    def shorten(self, text: str, tokens: int) -> tuple[Tokens, str]:
        """The text's first few tokens, and the part of the text that they stand for."""
        ids = self.encode([text])[0][:tokens]
        if not self._stock.is_fast:  # A tokenizer that is written in Python gives no offsets.
            return ids, text[: len(self._stock.decode(list(ids)))]
        *_, (_, _, end) = list(self._with_offsets(text))[:tokens]
        return ids, text[:end]

    def decode(self, ids: Sequence[int]) -> str:
        """The text of the tokens, without special ones."""
        return str(self._stock.decode(list(ids), skip_special_tokens=True))

    def find(self, row: Row, phrase: str) -> list[int]:
        """The positions of the phrase's tokens, wherever the row has it as whole words.

        In a script without spaces, they are those of every token that overlaps the phrase.
        """
        if not phrase.isascii() and regex.search(UNSPACED, phrase):
            return self._find_unspaced(row, phrase)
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

    def _find_unspaced(self, row: Row, phrase: str) -> list[int]:
        """By the decoded text, since the phrase's tokens depend on its neighbours."""

        def spell(ids: Tokens) -> str:
            return "".join(str(self._stock.decode(list(ids))).split())

        text, wanted = spell(row.ids), spell(self.encode([phrase])[0])
        spans = [match.span() for match in regex.finditer(regex.escape(wanted), text)]
        found, left = [], 0
        for place in range(len(row.ids) if spans else 0):
            # A token may end in the middle of a character's bytes.
            whole = (so_far := spell(row.ids[: place + 1])).rstrip("\ufffd")
            right = len(whole) + (whole != so_far)
            if any(left < end and right > start for start, end in spans):
                found.append(place)
            left = len(whole)
        return found

    def _one_word(self, left: int, right: int) -> bool:
        before, both = str(self._stock.decode([left])), str(self._stock.decode([left, right]))
        return bool(_IN_WORD.fullmatch(before[-1:] + both[len(before) :][:1]))

    def row(self, *segments: Tokens) -> Row:
        """`[CLS] a [SEP] b [SEP] ...`, in this model's special tokens."""
        row = Row((self._first, *segments[0], self._last), len(segments[0]) + 2)
        for segment in segments[1:]:
            row = self.append(row, segment)
        return row

    def append(self, row: Row, segment: Tokens, *more: Tokens) -> Row:
        """The row with more segments, of type 1. In a decoder they go first, to be seen."""
        added = (
            t for each in (segment, *more) for t in (*self._extra_separators, *each, self._last)
        )
        return Row((*row.ids, *added), row.first_segment, row.reads)

    def overhead(self, segments: int) -> int:
        """How many special tokens a row of this many segments has."""
        return len(self.row(*[()] * segments))


class DecoderTokenizer(Tokenizer):
    """A row is read at its last token, and has no special tokens but those that begin any text.

    Tokens can span a line break, so lines are joined as text and then tokenised. For that, it
    remembers the text behind each segment and each prompt's row.
    """

    def __init__(self, stock: PreTrainedTokenizerBase) -> None:
        super().__init__(stock)
        self._texts: dict[Tokens, str] = {}
        self._prompts: dict[Row, tuple[str, str]] = {}
        [word, self.separator] = self.encode(["a", "\n"])
        marked = tuple(stock("a")["input_ids"])
        self._begin = marked[: marked.index(word[0])]
        self.start = len(self._begin)
        self.end = () if stock.eos_token_id is None else (stock.eos_token_id,)
        # It has no mask. Injectors use this id for a token whose embedding they replace.
        self.mask_id = _either(stock.bos_token_id, stock.eos_token_id, 0)

    def mark_controls(self, template: str) -> str:
        """A template in which `encode` will take "<s>" and the like for control tokens."""
        return self._control.sub(lambda found: MARK + found[0], template)

    def _encode_new(self, texts: list[str]) -> list[Tokens]:
        plain = [text for text in texts if MARK not in text]
        known = dict(zip(plain, super()._encode_new(plain) if plain else (), strict=True))
        for text, ids in known.items():
            self._texts.setdefault(ids, text)
        return [self._encode_marked(text) if MARK in text else known[text] for text in texts]

    def _encode_marked(self, text: str) -> Tokens:
        """It leaves out a beginning that `row` adds to every text anyway."""
        whole = text.replace(MARK, "")
        if len(self._control.findall(whole)) == text.count(MARK):
            ids = tuple(self._call(whole, split_special_tokens=False)["input_ids"])
        else:  # The data has some too, so the parts between the template's go one by one.
            parts = re.split(f"{MARK}({self._control.pattern})", text)
            ids = self.encode(parts[:1])[0]
            for control, after in zip(parts[1::2], self.encode(parts[2::2]), strict=True):
                ids += (cast(int, self._stock.convert_tokens_to_ids(control)), *after)
        return ids[self.start :] if ids[: self.start] == self._begin else ids

    def shorten(self, text: str, tokens: int) -> tuple[Tokens, str]:
        ids, part = super().shorten(text, tokens)
        return ids, self._texts.setdefault(ids, part)

    def after_lines(self, lines: Sequence[str], prompt: str) -> str:
        """The lines and then the prompt, but after any token with which that begins a text."""
        if LINES in prompt:
            return prompt.replace(LINES, "".join(f"{line}\n" for line in lines))
        begin = f"{MARK}{self._stock.bos_token}"
        opening = begin if prompt.startswith(begin) else ""
        return opening + "\n".join([*lines, prompt.removeprefix(opening)])

    def remember(self, row: Row, context: str, continuation: str) -> Row:
        """Note the text of a prompt's row, so that `append` can put lines before it."""
        self._prompts[row] = context, continuation
        return row

    def row(self, *segments: Tokens) -> Row:
        """The segments, a line each. An empty row is the token that begins a document."""
        if len(segments) > 1 and (lines := self._lines(segments)):
            segments = tuple(self.encode(["\n".join(lines)]))
        text = tuple(token for segment in segments for token in (*self.separator, *segment))
        ids = self._begin + text[len(self.separator) :] or (self.mask_id,)
        return Row(ids, len(ids), (len(ids) - 1,))

    def append(self, row: Row, segment: Tokens, *more: Tokens) -> Row:
        if not (segments := list(filter(None, (segment, *more)))):
            return row
        if joined := self._join(row, segments):
            return joined
        # Tokens that no text gave, such as an injector's placeholders, go in as they are.
        line = tuple(token for each in segments for token in (*each, *self.separator))
        if not self.start and row.ids[: row.first_segment] == (self.mask_id,):
            # The token that stood for an empty context would cut the segment off from the rest.
            row, line = replace(row, ids=(line[-1], *row.ids[1:])), line[:-1]
        return row.insert(self.start, *line) if line else row

    def _lines(self, segments: Sequence[Tokens]) -> list[str]:
        """The segments' texts, if all have one."""
        return [self._texts[s] for s in segments] if self._texts.keys() >= {*segments} else []

    def _join(self, row: Row, segments: Sequence[Tokens]) -> Row | None:
        # An answer that is generated or trained on follows a prompt that was tokenised alone.
        alone = Row(row.ids[: row.first_segment], row.first_segment, (row.first_segment - 1,))
        known = self._prompts.get(row) or self._prompts.get(alone)
        if not (known and (lines := self._lines(segments))):
            return None
        prompt, continuation = known
        context, scored = self.after_lines(lines, prompt), row.ids[row.first_segment :]
        ids = self.row(*self.encode([context + continuation])).ids
        if row.ids[: self.start] != self._begin:  # Its chat template begins without that token.
            ids = ids[self.start :]
        ids += () if continuation else scored
        if ids[(first := len(ids) - len(scored)) :] != scored:
            return None
        joined = Row(ids, first, tuple(read + first - row.first_segment for read in row.reads))
        self.remember(
            joined if continuation else Row(ids[:first], first, (first - 1,)), context, continuation
        )
        return joined

    def overhead(self, segments: int) -> int:
        return self.start + (segments - 1) * len(self.separator)


def _either(*ids: int | None) -> Any:
    return next((token for token in ids if token is not None), None)
