"""Readers of text files. They drop nothing but empty lines, and guess nothing."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from .._contracts.records import Record
from .._errors import HarnessError, summarise


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number from 1. The file may be gzipped."""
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
                if not line.isspace():
                    yield number, line.removesuffix("\n")
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise HarnessError(
            f"Cannot read {path} ({summarise(error)}). Replace it with a whole, readable copy."
        ) from error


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
    for number, line in read_lines(path):
        values = line.split("\t")
        if columns is None:
            columns = [name.strip().lower() for name in values]
        elif len(values) == len(columns):
            yield Record(dict(zip(columns, values, strict=True)), path, number)
        else:
            raise Record({}, path, number).error(
                f"expected {len(columns)} tab-separated columns ({', '.join(columns)}), "
                f"found {len(values)}"
            )
