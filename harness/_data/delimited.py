"""Rows of a CSV or TSV file, however it separates and quotes them."""

import csv
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from .._contracts.errors import HarnessError, warn
from .._contracts.records import Record
from . import limits

Rows = list[tuple[int, list[str]]]
"""Each with the number of its first line."""

SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space"}
"""The first three are detected. Any other must be given."""
HEAD = 20
"""The rows among which a header is looked for."""
_WORDS_OF_A_CELL = re.compile(r'[^,;\t"]+')
_QUOTED = re.compile(r'"(?:[^"]|"")*"')


def column_name(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).lower().split())


def detect_separator(lines: Iterable[str], known: Collection[str], usual: str) -> str:
    """That of the header, which has no prose to mislead; or else of the rows below any title.

    A table of one column has no separator to find, and gets the `usual` one.
    """
    head = first_lines(lines)
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ","]  # A name is the likelier to have a comma in it.
    # Without quotes, since the sniffer would trust a quotation in prose over all the other rows.
    sample = _QUOTED.sub("x", header_line(head, known) or "".join(head[len(head) // 3 :]))
    try:
        return sniffer.sniff(re.sub("[\"']", "", sample), "\t;,").delimiter
    except csv.Error:
        return usual


def first_lines(lines: Iterable[str]) -> list[str]:
    # Cut short, since the sniffer's time grows with the square of a line's length.
    filled = (line[:1000].rstrip("\n") + "\n" for line in lines if line.strip("\n ,;\t"))
    return list(islice(filled, HEAD))


def header_line(head: Sequence[str], known: Collection[str]) -> str | None:
    """The line with the most of the expected column names, if any has one."""

    def expected(line: str) -> int:
        return sum(column_name(cell) in known for cell in _WORDS_OF_A_CELL.findall(line))

    return max(filter(expected, head), key=expected, default=None)


def read_rows(path: Path, lines: Sequence[str], separator: str) -> Rows:
    """The rows that are not empty."""
    if separator == "\t":
        return _tab_rows(path, lines)
    rows = list(quoted_rows(path, lines, separator, padded=True))
    # Two such lines are too common in sound files to mean anything.
    if number := _swallowing(rows, lines, separator, least=3):
        warn(
            f"{path}, line {number}: a quote joins lines that look like rows. Check that it should."
        )
    return rows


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
    if not (marked := [value for _, values in literal for value in values if '"' in value]):
        return literal
    try:
        quoted = list(quoted_rows(path, lines, "\t"))
    except HarnessError:
        return literal
    if number := _swallowing(quoted, lines, "\t", least=2):
        warn(f"{path}, line {number}: its quote is read as text, since it would join rows.")
        return literal
    is_quoted = all(map(_QUOTED.fullmatch, marked)) and _has_reason(marked, literal)
    return quoted if is_quoted or not _is_even(literal) else literal


def _swallowing(rows: Rows, lines: Sequence[str], separator: str, least: int) -> int | None:
    """The first row whose lines are mostly as wide as it is, as between two stray quotes."""
    for number, values in rows:
        if len(values) > 1 and (span := 1 + sum(value.count("\n") for value in values)) >= least:
            joined = lines[number - 1 : number - 1 + span]
            whole = sum(line.count(separator) == len(values) - 1 for line in joined)
            if whole >= least and whole > span / 2:
                return number
    return None


def _is_even(rows: Rows) -> bool:
    """Whether all rows are equally wide, but for titles at the top."""
    widths = [len(values) for _, values in rows]
    titles = next((place for place, width in enumerate(widths[:HEAD]) if width > 1), 0)
    return len(set(widths[titles:])) <= 1


def _has_reason(quoted: Sequence[str], rows: Rows) -> bool:
    """Whether a program would have quoted these: a whole header or column, or what needs it."""
    table = [values for _, values in rows if len(values) == len(rows[-1][1])]
    lines = [table[0], *zip(*table[1:], strict=True)]
    is_whole = any(len(line) > 1 and all(map(_QUOTED.fullmatch, line)) for line in lines)
    return is_whole or all(re.search('[",;]', value[1:-1]) for value in quoted)
