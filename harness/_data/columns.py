"""What holds for the columns of any user's file: which may go unread, and how text is cleaned."""

import re
from collections.abc import Sequence

from .._contracts.records import Record
from .accents import composed
from .tables import NUMBER

_ID = re.compile(
    r"(?!label|class|correct|gold)((.*[ _.-]|q|u|uu|gu|pair|prompt|doc)?(id|idx|index))"
    r"|(.*[ _.-])?(url|uri|date|time|timestamp|year|created_at|filename|metadata)|unnamed.*|"
)
_CATEGORY = re.compile(
    r"(.*[ _.-])?(source|split|genre|type|category|class|topic|subject|domain|level|difficulty|"
    r"grade|lang|language|author|annotator|version|notes?|remarks?|score|rating|stars|weight|"
    r"confidence|count)\d?|meta.*"
)


def is_id(name: str) -> bool:
    """Whether the name is that of an id, a date or an address, which is never a text or a label."""
    return bool(_ID.fullmatch(name))


def is_metadata(name: str, values: Sequence[str]) -> bool:
    """Whether no reader would miss the column. A `source` that never repeats may be a text."""
    if is_id(name) or len(set(values)) <= (len(values) > 1):
        return True
    return bool(_CATEGORY.fullmatch(name)) and (repeats(values) or are_numbers(values))


def repeats(values: Sequence[str]) -> bool:
    return len(set(map(str.lower, values))) <= len(values) / 2


def are_numbers(values: Sequence[str]) -> bool:
    return all(map(NUMBER.fullmatch, filter(None, values)))


def values_of(records: Sequence[Record], name: str) -> list[str]:
    """A value for each row, which is empty where the row has none."""
    found = (record[name] if name in record else None for record in records)  # noqa: SIM401
    return ["" if value is None else str(value).strip() for value in found]


def clean(text: str) -> str:
    """The same text, however an editor or a web page stored its accents and its spaces."""
    return text if text.isascii() else composed(text).replace("\xa0", " ").replace("\u202f", " ")
