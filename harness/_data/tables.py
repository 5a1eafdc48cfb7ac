"""One reader for a table in any format that people keep one in."""

import json
import os
import re
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from .._contracts.data import Record
from .._contracts.errors import HarnessError, unreadable, warn
from .formats import read_ntriples, read_parquet, read_sheet
from .text import (
    HEAD,
    Rows,
    all_lines,
    as_record,
    as_records,
    column_name,
    find_separator,
    read_jsonl,
    read_text,
    split_rows,
)

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?")
JSON_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:.*\}\s*')
_JSON_LIST = re.compile(r'\s*\[\s*([{"].*\]\s*|\{\s*)?')
_SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space"}


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def matching(folder: Path, pattern: str) -> list[Path]:
    """The file of that name, or those of a glob, in an order in which part-10 follows part-9."""
    if (file := folder / os.path.expanduser(pattern)).is_file():  # noqa: PTH111
        return [file]
    found = folder.glob(pattern) if pattern.strip("./") and not Path(pattern).anchor else ()
    # Excel leaves ~$name.xlsx beside a workbook that is open.
    files = (path for path in found if path.is_file() and not path.name.startswith((".", "~$")))
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def read_table(
    path: Path,
    known: Collection[str] = (),
    columns: Sequence[str] | None = None,
    *,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = True,
) -> list[Record]:
    """The rows of a CSV, TSV, JSON Lines, JSON, Parquet, xlsx or N-Triples file, gzipped or not.

    `known` are lower-case column names to expect, by which a header is told from a title above it.
    `columns` names those of a CSV, TSV or xlsx file that has no header. With a `separator`, any
    other suffix is read as CSV. `header` says what a first row without a known name is: a header,
    data, or with None a header unless it reads like the other rows. Columns that nothing names
    are called 1, 2 and so on.
    """
    match suffix := suffix_of(path):
        case ".jsonl" | ".ndjson":
            return list(read_jsonl(path, encoding=encoding))
        case ".json":
            return _read_json(path, known, columns, encoding)
        case ".parquet":
            return list(read_parquet(path))
        case ".nt":
            return read_ntriples(path, encoding)
        case ".xlsx":
            rows, between, unit = read_sheet(path, known), "cell", "row"
        case _ if suffix in SUFFIXES or separator:
            lines = list(all_lines(path, encoding))
            top = "" if separator else next(filter(str.strip, lines), "")
            if JSON_OBJECT.fullmatch(top):
                return list(read_jsonl(path, encoding=encoding))
            if _JSON_LIST.fullmatch(top):
                return _read_json(path, known, columns, encoding)
            if suffix != ".csv" and len(columns or ()) == 1:  # Its commas part nothing.
                separator = separator or "\t"
            separator = separator or find_separator(suffix, lines, () if columns else known)
            rows = list(split_rows(path, lines, separator, padded=separator != "\t"))
            between, unit = _SEPARATORS.get(separator, repr(separator)), "line"
        case _:
            raise HarnessError(
                f"Cannot read {path}. Save it as one of {', '.join(SUFFIXES)}, or name its "
                "`separator` in the TOML file that describes it."
            )
    start, names = _first_row(rows, known, columns, header) if rows else (0, ())
    for number, _ in rows[:start]:
        warn(f"{path}, {unit} {number} is above the table, and is left out.")
    rows = rows[start:]
    if columns and rows and _repeats_names(rows[0][1], columns, known):
        del rows[0]
    if names and all(values[len(names) :] == [""] for _, values in rows):
        rows = [(number, values[:-1]) for number, values in rows]  # A separator ends each line.
    return list(as_records(path, rows, names or None, between, unit))


def read_header(
    path: Path, known: Collection[str] = (), *, encoding: str | None = None
) -> list[str]:
    """The cells of a CSV or TSV file's header, as they are spelt, without reading the rest."""
    head = list(islice(filter(str.strip, all_lines(path, encoding)), HEAD))
    separator = find_separator(suffix_of(path), head, known)
    rows = [(0, [cell.strip('"\n') for cell in line.split(separator)]) for line in head]
    return rows[_first_row(rows, known, None, header=True)[0]][1] if rows else []


def _first_row(
    rows: Rows, known: Collection[str], columns: Sequence[str] | None, header: bool | None
) -> tuple[int, Sequence[str]]:
    """Where the table starts, below any title; and its columns, unless that row names them."""
    head = [list(map(column_name, values)) for _, values in rows[:HEAD]]
    filled = [set(cells) - {""} for cells in head]
    place = max(range(len(head)), key=lambda n: (len(filled[n] & {*known}), len(filled[n]) > 1))
    below = [list(map(column_name, values)) for _, values in rows[:1000]]

    def data_in(row: int) -> set[str]:
        """Its cells that are numbers or recur below it, as a header's do not."""
        seen = {pair for cells in below[row:] if cells != head[row] for pair in enumerate(cells)}
        return {c for n, c in enumerate(head[row]) if c and ((n, c) in seen or NUMBER.fullmatch(c))}

    # One known name could be a word of the data, if rows as long as its own stand above it.
    is_inside = any(len(above) >= max(2, len(filled[place])) for above in filled[:place])
    may_be_data = header is False or columns or place > 1 or data_in(place)
    if len(filled[place] & {*known}) < 2 and is_inside and may_be_data:
        place = next(n for n, cells in enumerate(filled) if len(cells) > 1)
    data = data_in(place)
    is_named = any(cell in known and cell not in data for cell in head[place])
    if not columns and (is_named or header or (header is None and not data)):
        return place, ()
    # Of two given columns, one alone may be an example that lacks its label.
    sizes = map(len, head if len(columns or ()) == 2 else ([*filter(None, row)] for row in head))
    titles = next((n for n, size in enumerate(sizes) if size > 1), 0)
    titles = titles if 2 * titles < len(rows) and len(columns or head[titles]) > 1 else 0
    return titles, columns or [str(n + 1) for n in range(len(head[titles]))]


def _repeats_names(values: Sequence[Any], columns: Sequence[str], known: Collection[str]) -> bool:
    """Whether this is a header although `columns` is set, as one of a task's files may have."""
    cells = list(map(column_name, values))
    numbered = [str(number) for number in range(len(cells))]  # As pandas writes unnamed columns.
    return cells in (list(columns), numbered) or (len(cells) > 1 and {*cells} <= {*known})


def _read_json(
    path: Path, known: Collection[str], columns: Sequence[str] | None, encoding: str | None
) -> list[Record]:
    """One JSON value that holds all the rows, or JSON Lines under another name."""
    text = read_text(path, encoding=encoding)
    try:
        stored = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return list(read_jsonl(path, encoding=encoding))
        raise Record({}, path, error.lineno).error(f"this is not JSON ({error.msg})") from error
    except (ValueError, RecursionError) as error:
        raise unreadable(path, error) from error
    if not isinstance(rows := _rows_in(stored, known) if type(stored) is dict else stored, list):
        raise HarnessError(f"{path} should hold a list with an object for each row. Save it so.")
    return [as_record(_named(row, columns), path, n, "item") for n, row in enumerate(rows, start=1)]


def _rows_in(stored: dict[str, Any], known: Collection[str]) -> list[Any] | None:
    values = list(stored.values())
    lists = [value for value in values if isinstance(value, list) and value]
    # Beside its rows, a file may list such things as keywords.
    tables = [rows for rows in lists if isinstance(rows[0], dict) or len(values) == 1]
    if len(tables) == 1:
        return tables[0]
    if all(isinstance(value, str) for value in values):
        return [{"key": key, "text": text} for key, text in stored.items()]
    if not all(isinstance(value, dict) for value in values):
        return None
    outer, inner = (any(column_name(k) in known for k in keys) for keys in (stored, values[0]))
    is_aligned = all(value.keys() == values[0].keys() for value in values)
    if is_aligned and not inner and (outer or all(map(str.isdecimal, values[0]))):  # From pandas.
        return [{name: column[index] for name, column in stored.items()} for index in values[0]]
    return [{"id": key, **row} for key, row in stored.items()]


def _named(row: object, columns: Sequence[str] | None) -> object:
    if isinstance(row, list):
        names = columns if columns and len(columns) == len(row) else range(1, len(row) + 1)
        return dict(zip(map(str, names), row, strict=True))
    return {"text": row} if isinstance(row, str) else row
