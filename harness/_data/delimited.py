"""Rows of a CSV or TSV file, however it separates and quotes them."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from .._contracts.records import Record
from .._errors import HarnessError
from . import limits
from .lines import all_lines

Rows = list[tuple[int, list[str]]]
"""Each with the number of its first line."""

SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab"}
HEAD = 20
"""The rows among which a header is looked for."""
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


def column_name(text: str) -> str:
    return " ".join(text.lower().split())


def read_rows(
    path: Path, known: Collection[str], separator: str, *, fixed: bool
) -> tuple[Rows, str]:
    """The rows that are not empty, and their separator: this one, unless another fits better."""
    lines = list(all_lines(path))
    if not fixed:
        head = list(islice((line for line in lines if line.strip("\n ,;\t")), HEAD))
        separator = max(SEPARATORS, key=lambda one: (*_fit(head, one, known), one == separator))
    if separator == "\t":
        return _tab_rows(path, lines), separator
    return list(quoted_rows(path, lines, separator, padded=True)), separator


def _fit(head: Sequence[str], separator: str, known: Collection[str]) -> tuple[int, bool]:
    """How many expected names it finds in one line; and whether the first lines all have it."""
    rows = [[column_name(cell.strip('" \n')) for cell in line.split(separator)] for line in head]
    named = max((sum(cell in known for cell in row) for row in rows), default=0)
    return named, all(len(row) > 1 for row in rows[:3])


def quoted_rows(
    path: Path, lines: Iterable[str], separator: str, *, padded: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """`padded` allows spaces between a separator and an opening quote."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=padded, strict=True)
    first = 1
    try:
        for values in reader:
            if "".join(values).strip():
                yield first, values
            first = reader.line_num + 1
    except csv.Error as error:
        raise Record({}, path, first).error(
            f"the quoting is broken ({error}); a field that begins with a quote must end with one, "
            "and double those within"
        ) from error


def _tab_rows(path: Path, lines: Sequence[str]) -> Rows:
    """GLUE's files take a quote as any other character, and a spreadsheet's as quoting."""
    split = ((n, line.removesuffix("\n").split("\t")) for n, line in enumerate(lines, start=1))
    literal = [(number, values) for number, values in split if "".join(values).strip()]
    if _is_even(literal):
        marked = [value for _, values in literal for value in values if '"' in value]
        if not all(map(_QUOTED.fullmatch, marked)) or not _has_reason(marked, literal):
            return literal
    with suppress(HarnessError):
        quoted = list(quoted_rows(path, lines, "\t"))
        # Two stray quotes would swallow the rows between them, tabs and all.
        swallowed = any("\t" in value and "\n" in value for _, values in quoted for value in values)
        if not swallowed:
            return quoted
    return literal


def _is_even(rows: Rows) -> bool:
    """Whether all rows are equally wide, but for titles at the top."""
    widths = [len(values) for _, values in rows]
    titles = next((place for place, width in enumerate(widths[:HEAD]) if width > 1), 0)
    return len(set(widths[titles:])) <= 1


def _has_reason(quoted: Sequence[str], rows: Rows) -> bool:
    """Whether a program would have quoted these: a whole header or column, or what needs it."""
    table = [values for _, values in rows if len(values) == len(rows[-1][1])]
    lines = [table[0], *zip(*table[1:], strict=True)] if quoted else []
    is_whole = any(len(line) > 1 and all(map(_QUOTED.fullmatch, line)) for line in lines)
    return is_whole or (bool(quoted) and all(re.search('[",;]', one[1:-1]) for one in quoted))
