"""The tokens at which knowledge enters the text."""

from collections.abc import Sequence
from typing import NamedTuple

from harness.nn import Batch, Description, Row, Tokenizer


class Site(NamedTuple):
    row: int
    position: int
    knowledge: Sequence[Description]


def find_sites(kind: str, batch: Batch, tokenizer: Tokenizer) -> tuple[Sequence[Row], list[Site]]:
    """The rows to encode, and the sites in them."""
    each = list(enumerate(batch.knowledge))
    if kind == "token":
        # `[CLS] [k] w1 ...`. The id is a stand-in, whose embedding the encoder replaces.
        rows = [row.insert(1, tokenizer.mask_id) for row in batch.rows]
        return rows, [Site(row, 1, own) for row, own in each]
    if kind == "cls":
        return batch.rows, [Site(row, 0, own) for row, own in each]

    # Each matched token attends to the descriptions that its phrase retrieved.
    sites = []
    for row, own in each:
        phrases = dict.fromkeys(description.phrase or "" for description in own)
        places = {phrase: tokenizer.find(batch.rows[row], phrase) for phrase in phrases if phrase}
        for position in sorted({place for some in places.values() for place in some}):
            matched = [one for one in own if one.phrase and position in places[one.phrase]]
            sites.append(Site(row, position, matched))
    return batch.rows, sites
