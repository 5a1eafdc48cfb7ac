"""Masked rows from texts, in pairs for next-sentence prediction (Devlin et al., 2019)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from .._contracts.hashing import derive_seed
from .._contracts.nn.rows import Row
from .._contracts.nn.tokenizer import Tokenizer, Tokens
from .corpus import sentences

_CHOSEN, _MASKED, _SWAPPED = 0.15, 0.8, 0.1


@dataclass(frozen=True, slots=True)
class Masked:
    row: Row
    """It reads its first token, and then the chosen positions."""
    targets: Tokens
    unrelated: bool
    """Whether the second segment comes from another text."""


class MaskedTexts:
    """Texts in chunks that fit a row. Taking a chunk draws new masks, and a new pairing."""

    def __init__(
        self, texts: Sequence[str], tokenizer: Tokenizer, max_length: int, *, pairs: bool, seed: int
    ) -> None:
        self.texts, self._tokenizer, self._pairs = len(texts), tokenizer, pairs
        self._random = np.random.default_rng(derive_seed(seed, "masks"))
        self._room = max_length - tokenizer.overhead(2 if pairs else 1)
        parts = [sentences(text) if pairs else [text] for text in texts]
        tokenizer.encode([part for text_parts in parts for part in text_parts])
        self._chunks = [
            (number, chunk)
            for number, text_parts in enumerate(parts)
            for chunk in _chunks(tokenizer.encode(text_parts), self._room)
        ]

    def __len__(self) -> int:
        return len(self._chunks)

    def __getitem__(self, index: int) -> Masked:
        text, chunk = self._chunks[index]
        if not self._pairs:
            return self._mask([chunk[0]], unrelated=False)
        first, second = self._halve(chunk)
        other_text, other = self._chunks[self._random.integers(len(self._chunks))]
        unrelated = other_text != text and (self._random.random() < 0.5 or not second)
        if unrelated:
            second = self._halve(other)[1][: self._room - len(first)]
        return self._mask([first, second], unrelated)

    def _halve(self, chunk: list[Tokens]) -> tuple[Tokens, Tokens]:
        """At a random boundary between sentences, or in the middle of a lone one."""
        tokens = tuple(chain.from_iterable(chunk))
        at = (len(tokens) + 1) // 2
        if len(chunk) > 1:
            at = sum(map(len, chunk[: self._random.integers(1, len(chunk))]))
        return tokens[:at], tokens[at:]

    def _mask(self, segments: list[Tokens], unrelated: bool) -> Masked:
        """Choose 15% of the tokens: mask 80% of those, swap 10% and keep 10%."""
        row = self._tokenizer.row(*segments)
        words = list(range(1, row.first_segment - 1))
        if len(segments) == 2:
            words += range(len(row) - 1 - len(segments[1]), len(row) - 1)
        chosen = self._random.permutation(words)[: max(1, round(_CHOSEN * len(words)))].tolist()
        ids = list(row.ids)
        for position, draw in zip(chosen, self._random.random(len(chosen)), strict=True):
            if draw < _MASKED:
                ids[position] = self._tokenizer.mask_id
            elif draw < _MASKED + _SWAPPED:
                ids[position] = int(self._random.integers(self._tokenizer.size))
        targets = tuple(row.ids[position] for position in chosen)
        return Masked(Row(tuple(ids), row.first_segment, (0, *chosen)), targets, unrelated)


def _chunks(parts: Sequence[Tokens], room: int) -> Iterator[list[Tokens]]:
    """Runs of whole sentences, so that the end of a long text is trained on too."""
    chunk: list[Tokens] = []
    for part in parts:
        for start in range(0, len(part), room):
            fragment = part[start : start + room]
            if sum(map(len, chunk)) + len(fragment) > room:
                yield chunk
                chunk = []
            chunk.append(fragment)
    if chunk:
        yield chunk
