"""Finds a row of a table by the name that a user gives."""

import re
from collections.abc import Iterable

from .errors import HarnessError, unknown


def find_row(name: str, rows: Iterable[tuple[str, str]], what: str = "row") -> str:
    """The method or the row that is meant, given each row's method and its full name.

    Spaces do not count, and an injector's name alone is enough if it has only one method.
    """
    rows = list(rows)
    methods, wanted = list(dict.fromkeys(method for method, _ in rows)), "".join(name.split())
    for known in (*methods, *(row for _, row in rows)):
        if "".join(known.split()) == wanted:
            return known
    is_control = re.compile(r" \((random|empty|gold)\)").search
    found = [m for m in methods if re.split("[ :]", m)[0] == wanted and not is_control(m)]
    if len(found) > 1:
        raise HarnessError(f"{name!r} could be {' or '.join(map(repr, found))}. Give one in full.")
    if not found:
        raise unknown(what, name, methods)
    return found[0]
