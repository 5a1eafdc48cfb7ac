"""Readers of text files. They drop nothing but empty lines, and guess nothing."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from .._contracts.records import Record
from .delimited import column_name
from .lines import all_lines


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number from 1. The file may be gzipped."""
    for number, line in enumerate(all_lines(path), start=1):
        if not line.isspace():
            yield number, line.removesuffix("\n")


def read_tsv(path: Path, columns: Sequence[str] | None = None) -> Iterator[Record]:
    """Tab-separated rows in which a quote is an ordinary character, as in GLUE's files.

    The first line is the header, unless `columns` names them.
    """
    rows = ((number, line.split("\t")) for number, line in read_lines(path))
    return as_records(path, rows, columns, "tab")


def read_csv(path: Path, columns: Sequence[str] | None = None) -> Iterator[Record]:
    """Comma-separated rows with the usual quoting, and a header unless `columns` names them."""
    reader = csv.reader(all_lines(path), strict=True)
    rows = ((reader.line_num, values) for values in reader if "".join(values).strip())
    try:
        yield from as_records(path, rows, columns, "comma")
    except csv.Error as error:
        raise Record({}, path, reader.line_num).error(f"the quoting is broken ({error})") from error


def read_jsonl(path: Path) -> Iterator[Record]:
    """One JSON object per line."""
    for number, line in read_lines(path):
        try:
            values = {column_name(key): value for key, value in json.loads(line).items()}
        except (ValueError, AttributeError, RecursionError) as error:
            raise Record({}, path, number).error("this is not a JSON object") from error
        yield Record(values, path, number)


def as_records(
    path: Path,
    rows: Iterable[tuple[int, list[Any]]],
    columns: Sequence[str] | None,
    separator: str,
    unit: str = "line",
) -> Iterator[Record]:
    """The first row is the header, unless `columns` names them."""
    for number, values in rows:
        if columns is None:
            columns = [column_name(str(name)) for name in values]
            if len(set(named := list(filter(None, columns)))) < len(named):
                raise Record({}, path, number, unit).error("two columns have the same name")
        elif len(values) == len(columns):
            yield Record(dict(zip(columns, values, strict=True)), path, number, unit)
        else:
            raise Record({}, path, number, unit).error(
                f"expected {len(columns)} {separator}-separated columns ({', '.join(columns)}), "
                f"found {len(values)}"
            )
