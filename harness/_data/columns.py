"""What holds for the columns of any user's file: which may go unread, and how text is cleaned."""

import math
import re
from collections.abc import Sequence
from typing import Any

from .._contracts.data import Record
from .advice import excerpt, option
from .load import composed
from .tables import NUMBER

Forms = Sequence[Sequence[str]]
"""The roles that a row's columns may have, such as key and text, each in its usual order."""

_ID = re.compile(
    r"(?!label|class|correct|gold|answer)(.*[ _.-]|q|u|uu|gu|pair|prompt|doc|question|user|pub)?"
    r"(id|idx|index)|(.*[ _.-])?(url|uri|link|date|time|timestamp|year|created_at|filename|"
    r"metadata)|ind|user(_?name)?|unnamed.*|"
)
_CATEGORY = re.compile(
    r"(.*[ _.-])?(source|src|split|genre|type|category|class|topic|subject|domain|level|"
    r"difficulty|grade|lang|language|author|annotator|version|notes?|remarks?|score|rating|stars|"
    r"weight|confidence|count)([ _-]name)?|label[ _-](text|name)|meta.*"
)


def is_id(name: str) -> bool:
    """Whether the name is that of an id, a date or an address, which is never a text or a label."""
    return bool(_ID.fullmatch(name))


def is_metadata(name: str, values: Sequence[str]) -> bool:
    """By its name and its values together, since a `source` or a `subject` may be a text too."""
    is_constant = not any(values) or len(set(values)) == 1 < len(values)
    is_category = bool(_CATEGORY.fullmatch(name)) and (repeats(values) or are_numbers(values))
    return is_id(name) or ((is_constant or is_category) and max(map(len, values)) <= 100)


def repeats(values: Sequence[str]) -> bool:
    return len(set(map(str.lower, values))) <= len(values) / 2


def are_numbers(values: Sequence[str]) -> bool:
    return all(map(NUMBER.fullmatch, filter(None, values)))


def value_of(record: Record, name: str) -> Any:
    """None if the row lacks the column, or has NaN there, as pandas writes an empty cell."""
    value = record[name] if name in record else None  # noqa: SIM401
    return None if isinstance(value, float) and math.isnan(value) else value


def values_of(records: Sequence[Record], name: str) -> list[str]:
    """A value for each row, which is empty where the row has none."""
    return ["" if (value := value_of(r, name)) is None else str(value).strip() for r in records]


def order_options(records: Sequence[Record], forms: Forms) -> list[str]:
    """For a file without a header: each form, also with a column moved or an id before it."""
    names = [name for name in records[0].columns if name.isdecimal() or "1" not in records[0]]
    top = [records[0][name] if "1" in records[0] else name for name in names]
    orders = {
        (*[""] * start, *order, *[""] * (len(top) - start - len(form))): None
        for form in forms
        for order in (form, [*form[1::-1], *form[2:]], [*form[:-2], *form[:-3:-1]])
        for start in range(min(2, len(top) - len(form) + 1))
    }

    def variety(order: Sequence[str]) -> int:
        """The column that repeats most is the likeliest relation or label."""
        found = (n for role, n in zip(order, names, strict=True) if role in ("relation", "label"))
        return min((len(set(values_of(records, name))) for name in found), default=len(records) + 1)

    return [
        option("columns", order, f"with no header, row 1 then has {', '.join(shown)}")
        for order in sorted(orders, key=lambda order: (order.count(""), variety(order)))
        if (shown := [f"{r} {excerpt(cell)}" for r, cell in zip(order, top, strict=True) if r])
    ]


def clean(text: str) -> str:
    """The same text, however an editor or a web page stored its accents and its spaces."""
    return text if text.isascii() else composed(text).replace("\xa0", " ").replace("\u202f", " ")
