"""The tokens at which knowledge enters the text."""

from collections.abc import Sequence
from typing import NamedTuple

from harness.nn import Backbone, Batch, Description, Row


class Site(NamedTuple):
    row: int
    position: int
    knowledge: Sequence[Description]


def find_sites(kind: str, batch: Batch, backbone: Backbone) -> tuple[Sequence[Row], list[Site]]:
    """The rows to encode, and the sites in them."""
    knowledge, tokenizer = list(enumerate(batch.knowledge)), backbone.tokenizer
    if kind == "token" and backbone.decoder:
        rows = [_after_the_prompt(row, tokenizer.mask_id) for row in batch.rows]
        return rows, [Site(i, batch.rows[i].first_segment, facts) for i, facts in knowledge]
    if kind == "token":
        # `[CLS] [k] w1 ...`. The id is a stand-in, whose embedding the encoder replaces.
        rows = [row.insert(1, tokenizer.mask_id) for row in batch.rows]
        return rows, [Site(row, 1, facts) for row, facts in knowledge]
    if kind == "cls":
        return batch.rows, [Site(row, 0, facts) for row, facts in knowledge]

    # Each matched token attends to the descriptions that its phrase retrieved.
    sites = []
    for row, facts in knowledge:
        phrases = dict.fromkeys(description.phrase or "" for description in facts)
        places = {phrase: tokenizer.find(batch.rows[row], phrase) for phrase in phrases if phrase}
        for position in sorted({place for found in places.values() for place in found}):
            matched = [fact for fact in facts if fact.phrase and position in places[fact.phrase]]
            sites.append(Site(row, position, matched))
    return batch.rows, sites


def _after_the_prompt(row: Row, token: int) -> Row:
    """`w1 ... wn [k] wn`, since in a decoder [k] sees only what is before it.

    The prompt's last token comes again, because it is the one that is read, and must see [k].
    """
    last = row.first_segment - 1
    return row.insert(last, row.ids[last], token)
