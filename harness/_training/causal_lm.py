"""The next-token objective, which takes the place of masked LM for a decoder."""

from collections.abc import Sequence

from .._contracts.nn.rows import Row
from .._contracts.nn.tokenizer import Tokenizer
from .masking import Masked


class CausalTexts:
    """Texts in chunks that fit a row, where each token is read to predict the next."""

    def __init__(self, texts: Sequence[str], tokenizer: Tokenizer, max_length: int) -> None:
        self.texts, self._items = len(texts), list[Masked]()
        for tokens in tokenizer.encode(texts):
            ids = (*tokenizer.row(tokens).ids, *tokenizer.end) if tokens else ()
            # Chunks overlap by a token, so that every token but the first is predicted.
            for start in range(0, len(ids) - 1, max_length):
                targets = ids[start + 1 : start + 1 + max_length]
                row = Row(ids[start : start + len(targets)], len(targets), (*range(len(targets)),))
                self._items.append(Masked(row, targets, unrelated=False))

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Masked:
        return self._items[index]
