"""Readers of text files. They drop nothing but empty lines, and guess nothing."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from .._contracts.records import Record
from .delimited import column_name, split_rows
from .lines import all_lines


def read_lines(path: Path, *, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number from 1. The file may be gzipped."""
    for number, line in enumerate(all_lines(path, encoding), start=1):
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
    return as_records(path, split_rows(path, list(all_lines(path)), ","), columns, "comma")


def read_jsonl(path: Path, *, encoding: str | None = None) -> Iterator[Record]:
    """One JSON object per line."""
    for number, line in read_lines(path, encoding=encoding):
        try:
            values = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise Record({}, path, number).error("this is not a JSON object") from error
        yield as_record(values, path, number)


def as_record(values: object, path: Path, number: int, unit: str = "line") -> Record:
    """A row that names its own columns."""
    if not isinstance(values, dict):
        raise Record({}, path, number, unit).error("this is not a JSON object")
    named = {column_name(key): value for key, value in values.items()}
    if len(named) < len(values):  # Names that differ only in case stay apart, as they are spelt.
        uses = Counter(map(column_name, values))
        named = {k if uses[column_name(k)] > 1 else column_name(k): v for k, v in values.items()}
    return Record(named, path, number, unit)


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
            columns = list(map(column_name, values))
            if len(set(named := list(filter(None, columns)))) < len(named):
                raise Record({}, path, number, unit).error(
                    "two columns have the same name; if this row is not a header, name the "
                    "columns with `columns` in the TOML file that describes the data"
                )
        elif len(values) == len(columns):
            yield Record(dict(zip(columns, values, strict=True)), path, number, unit)
        else:
            raise Record({}, path, number, unit).error(
                f"expected {len(columns)} {separator}-separated columns ({', '.join(columns)}), "
                f"found {len(values)}"
            )
