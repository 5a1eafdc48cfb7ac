"""Readers of text files. They drop nothing but empty lines, and guess nothing."""

import codecs
import csv
import gzip
import io
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from .._contracts.records import Record
from .._errors import HarnessError, unreadable


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number from 1. The file may be gzipped."""
    for number, line in enumerate(_all_lines(path), start=1):
        if not line.isspace():
            yield number, line.removesuffix("\n")


def _all_lines(path: Path) -> Iterator[str]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            file.seek(0)
            # Undecodable bytes pass as surrogates, so that the error can name their line.
            lines = io.TextIOWrapper(file, "utf-16" if wide else "utf-8-sig", "surrogateescape")
            for number, line in enumerate(lines, start=1):
                if not line.isascii() and not _is_unicode(line):
                    raise HarnessError(
                        f"{path}, line {number}: this is not UTF-8. Save the file as UTF-8."
                    )
                yield line
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise unreadable(path, error) from error


def _is_unicode(line: str) -> bool:
    try:
        line.encode()
    except UnicodeEncodeError:
        return False
    return True


def read_tsv(path: Path, columns: Sequence[str] | None = None) -> Iterator[Record]:
    """Tab-separated rows in which a quote is an ordinary character, as in GLUE's files.

    The first line is the header, unless `columns` names them.
    """
    rows = ((number, line.split("\t")) for number, line in read_lines(path))
    return _records(path, rows, columns, "tab")


def read_csv(path: Path, columns: Sequence[str] | None = None) -> Iterator[Record]:
    """Comma-separated rows with the usual quoting, and a header unless `columns` names them."""
    reader = csv.reader(_all_lines(path), strict=True)
    rows = ((reader.line_num, values) for values in reader if "".join(values).strip())
    try:
        yield from _records(path, rows, columns, "comma")
    except csv.Error as error:
        raise Record({}, path, reader.line_num).error(f"the quoting is broken ({error})") from error


def read_jsonl(path: Path) -> Iterator[Record]:
    """One JSON object per line."""
    for number, line in read_lines(path):
        try:
            values = {key.lower(): value for key, value in json.loads(line).items()}
        except (ValueError, AttributeError) as error:
            raise Record({}, path, number).error("this is not a JSON object") from error
        yield Record(values, path, number)


def _records(
    path: Path, rows: Iterable[tuple[int, list[str]]], columns: Sequence[str] | None, separator: str
) -> Iterator[Record]:
    for number, values in rows:
        if columns is None:
            columns = [name.strip().lower() for name in values]
            if len(set(named := list(filter(None, columns)))) < len(named):
                raise Record({}, path, number).error("two columns have the same name")
        elif len(values) == len(columns):
            yield Record(dict(zip(columns, values, strict=True)), path, number)
        else:
            raise Record({}, path, number).error(
                f"expected {len(columns)} {separator}-separated columns ({', '.join(columns)}), "
                f"found {len(values)}"
            )
