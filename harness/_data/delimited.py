"""Rows of a CSV or TSV file."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from .._contracts.errors import warn
from .._contracts.records import Record
from . import limits

Rows = list[tuple[int, list[Any]]]
"""Each with the number of its first line."""

HEAD = 20
"""The rows among which a header is looked for."""
_QUOTED_AMONG_TABS = re.compile(r'(?<![^\t\n])"(?:[^"]|"")*+"(?![^\t\n])')


def column_name(text: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(text)).lower().split())


def find_separator(lines: Iterable[str], known: Collection[str], *, is_csv: bool) -> str:
    """That of the line with the most `known` names, since a header has no prose to mislead.

    Without such a line it is that of the first rows in a .csv file, and a tab in any other.
    """

    def names(line: str) -> int:
        return sum(column_name(cell) in known for cell in re.split('[,;\t"]', line))

    # Cut short, since the sniffer's time grows with the square of a line's length.
    head = [line[:1000] for line in islice(filter(str.strip, lines), HEAD)]
    sample = max(filter(names, head), key=names, default="".join(head) if is_csv else "")
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ","]  # A name is the likelier to have a comma in it.
    try:
        return sniffer.sniff(sample, "\t;,").delimiter
    except csv.Error:  # A table of one column has no separator.
        return "," if is_csv else "\t"


def split_rows(
    path: Path, lines: Sequence[str], separator: str, *, padded: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty. `padded` allows spaces before an opening quote."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE))
    is_quoted = separator != "\t" or _has_only_quoted_fields(path, "".join(lines))
    quoting = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    reader = csv.reader(
        lines, delimiter=separator, quoting=quoting, skipinitialspace=padded, strict=True
    )
    first = 1
    try:
        for values in reader:
            joined = lines[first - 1 : reader.line_num]
            whole = sum(line.count(separator) == len(values) - 1 > 0 for line in joined)
            if whole > max(2, len(joined) / 2):  # Two such lines are common in sound files.
                warn(f"{path}, line {first}: a quote joins lines that look like rows. Check it.")
            if "".join(values).strip():
                yield first, values
            first = reader.line_num + 1
    except csv.Error as error:
        raise Record({}, path, first).error(
            f"the quoting is broken ({error}); a field that begins with a quote must end with one, "
            "and double those within"
        ) from error


def _has_only_quoted_fields(path: Path, text: str) -> bool:
    """A spreadsheet's tab-separated file does. In GLUE's, a quote is any other character."""
    if '"' in _QUOTED_AMONG_TABS.sub("", text):
        return False
    if joins := any("\t" in field and "\n" in field for field in _QUOTED_AMONG_TABS.findall(text)):
        warn(f"{path}: its quotes are read as text, since they would join rows.")
    return not joins
