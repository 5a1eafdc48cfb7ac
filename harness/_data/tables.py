"""One reader for a table in any format that people keep one in."""

import csv
import json
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from .._contracts.errors import HarnessError, unreadable, warn
from .._contracts.records import Record
from .delimited import (
    HEAD,
    SEPARATORS,
    column_name,
    detect_separator,
    first_lines,
    header_line,
    read_rows,
)
from .lines import all_lines
from .parquet import read_parquet
from .text import as_record, as_records, read_jsonl
from .workbook import read_sheet

SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_table(
    path: Path,
    known: Collection[str] = (),
    columns: Sequence[str] | None = None,
    *,
    encoding: str | None = None,
    separator: str | None = None,
) -> list[Record]:
    """The rows of a CSV, TSV, JSON Lines, JSON, Parquet or xlsx file, gzipped or not.

    `known` are lower-case column names to expect, by which a header is told from a title above it.
    `columns` names those of a CSV, TSV or xlsx file that has no header. The encoding and the
    separator are detected unless they are given. With a separator, any other suffix is read as CSV.
    """
    match suffix := suffix_of(path):
        case ".jsonl" | ".ndjson":
            return list(read_jsonl(path, encoding=encoding))
        case ".json":
            return _read_json(path, columns, encoding)
        case ".parquet":
            return list(read_parquet(path))
        case ".xlsx":
            cells = read_sheet(path, known)
            cells = cells if columns else _from_header(path, cells, known)
            return list(as_records(path, cells, columns, "cell", unit="row"))
    if suffix not in SUFFIXES and not separator:
        raise HarnessError(
            f"Cannot read {path}. Save it as one of {', '.join(SUFFIXES)}, or name its `separator` "
            "in the TOML file that describes it."
        )
    lines = list(all_lines(path, encoding))
    if columns and suffix != ".csv":  # Its rows may be sentences, whose commas part nothing.
        separator = separator or "\t"
    separator = separator or detect_separator(lines, () if columns else known, _usual(suffix))
    rows = read_rows(path, lines, separator)
    if not columns:
        rows = _from_header(path, rows, known)
    elif all(values[len(columns) :] == [""] for _, values in rows):  # A separator ends each line.
        rows = [(number, values[:-1]) for number, values in rows]
    return list(as_records(path, rows, columns, SEPARATORS.get(separator, repr(separator))))


def read_header(
    path: Path, known: Collection[str] = (), *, encoding: str | None = None
) -> list[str]:
    """The cells of a CSV or TSV file's header, as they are spelt, without reading the rest.

    That is the row near the top with the most of the `known` names, or else the first row.
    """
    head = first_lines(all_lines(path, encoding))
    separator = detect_separator(head, known, _usual(suffix_of(path)))
    line = header_line(head, known) or "".join(head[:1])
    return next(csv.reader([line], delimiter=separator), [])


def _usual(suffix: str) -> str:
    return "," if suffix == ".csv" else "\t"


def _from_header(
    path: Path, rows: list[tuple[int, list[Any]]], known: Collection[str]
) -> list[tuple[int, list[Any]]]:
    """Without the titles above the header: rows that have fewer cells, and no expected name."""
    head = [
        [name for cell in values if (name := column_name(str(cell)))] for _, values in rows[:HEAD]
    ]
    named = (place for place, names in enumerate(head) if any(name in known for name in names))
    first = next((place for place, names in enumerate(head) if len(names) > 1), 0)
    header = next(named, first)
    if header < first and len(head[header]) == 1 and any(name in known for name in head[first]):
        header = first  # A title such as "Text".
    is_sure = bool(head) and len({*head[header]}.intersection(known)) > 1
    if not is_sure and any(len(names) >= max(2, len(head[header])) for names in head[:header]):
        header = first
    for number, _ in rows[:header]:
        warn(f"{path}, line {number} is above the header, and is left out.")
    return rows[header:]


def _read_json(path: Path, columns: Sequence[str] | None, encoding: str | None) -> list[Record]:
    """One JSON value that holds all the rows, or JSON Lines under another name."""
    text = "".join(all_lines(path, encoding, longest=sys.maxsize - 1))
    try:
        stored = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return list(read_jsonl(path, encoding=encoding))
        raise Record({}, path, error.lineno).error(f"this is not JSON ({error.msg})") from error
    except (ValueError, RecursionError) as error:
        raise unreadable(path, error) from error
    if (rows := _json_rows(stored)) is None:
        raise HarnessError(f"{path} should hold a list with an object for each row. Save it so.")
    return [as_record(_named(row, columns), path, n, "item") for n, row in enumerate(rows, start=1)]


def _json_rows(stored: object) -> list[Any] | None:
    if not isinstance(stored, dict):
        return stored if isinstance(stored, list) else None
    values = list(stored.values())
    lists = [value for value in values if isinstance(value, list)]
    # Beside its rows, a file may list such things as keywords.
    tables = [rows for rows in lists if rows and isinstance(rows[0], dict)] or lists
    if len(tables) == 1:
        return tables[0]
    if values and all(isinstance(value, str) for value in values):
        return [{"key": key, "text": text} for key, text in stored.items()]
    by_column = all(isinstance(v, dict) and v.keys() == values[0].keys() for v in values)
    if values and by_column and all(map(str.isdecimal, values[0])):  # As pandas writes by default.
        return [{name: column[index] for name, column in stored.items()} for index in values[0]]
    return None


def _named(row: object, columns: Sequence[str] | None) -> object:
    if isinstance(row, list):
        names = columns if columns and len(columns) == len(row) else range(1, len(row) + 1)
        return dict(zip(map(str, names), row, strict=True))
    return {"text": row} if isinstance(row, str) else row
