"""A batch's mentions, and each one's candidate entities, as padded tensors."""

from collections.abc import Iterator, Sequence

import numpy as np

from harness.nn import Backbone, Batch, Description, Row, Tokenizer, distinct, indices


class Mentions:
    """Each row begins with a null mention, of no token and no description, so it has one."""

    def __init__(self, batch: Batch, backbone: Backbone) -> None:
        rows = [
            [([], []), *_find(row, facts, backbone.tokenizer)]
            for row, facts in zip(batch.rows, batch.knowledge, strict=True)
        ]
        self.texts, _ = distinct(text for row in rows for _, texts in row for text in texts)
        numbers = {text: number for number, text in enumerate(self.texts, start=1)}
        shape = (len(rows), max(map(len, rows)))
        covers = np.zeros((*shape, max(map(len, batch.rows))), bool)
        candidates = np.full((*shape, 1 + max(len(texts) for row in rows for _, texts in row)), -1)
        candidates[..., 0] = 0
        for line, mentions in enumerate(rows):
            for place, (tokens, texts) in enumerate(mentions):
                covers[line, place, tokens] = True
                candidates[line, place, 1 : 1 + len(texts)] = [numbers[text] for text in texts]
        real = np.arange(shape[1]) < np.array([len(row) for row in rows])[:, None]

        self.real = indices(real, backbone.device).bool()
        """`[rows, mentions]`."""
        self.covers = indices(covers, backbone.device).bool()
        """`[rows, mentions, tokens]`."""
        self.candidates = indices(candidates, backbone.device)
        """`[rows, mentions, candidates]`: 0 is the null entity, n is `texts[n - 1]`, -1 padding."""


def _find(
    row: Row, knowledge: Sequence[Description], tokenizer: Tokenizer
) -> Iterator[tuple[list[int], list[str]]]:
    """Each place where the row has a matched phrase: its tokens, and the phrase's descriptions."""
    for phrase in filter(None, dict.fromkeys(fact.phrase for fact in knowledge)):
        found = np.array(tokenizer.find(row, phrase), int)
        for tokens in np.split(found, np.flatnonzero(np.diff(found) > 1) + 1):
            if len(tokens):
                yield tokens.tolist(), [fact.text for fact in knowledge if fact.phrase == phrase]
