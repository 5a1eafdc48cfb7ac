"""Readers of text files: their lines, their delimited rows, and JSON Lines."""

import codecs
import csv
import gzip
import io
import json
import re
import sys
import unicodedata
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import webencodings

from .._contracts.data import Record
from .._contracts.errors import HarnessError, unreadable, warn
from . import limits
from .advice import UnsettledError, excerpt, option

_USUAL_ENCODINGS = {
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "gb18030": "Chinese",
    "cp932": "Japanese",
}
Rows = list[tuple[int, list[Any]]]
"""Each with the number of its first line."""

_SAMPLE = 1 << 20
HEAD = 20
"""The rows among which a header is looked for."""
_QUOTED_AMONG_TABS = re.compile(r'(?<![^\t\n])"(?:[^"]|"")*+"(?![^\t\n])')


def all_lines(path: Path, encoding: str | None = None, longest: int = limits.LINE) -> Iterator[str]:
    """Each ends in \\n, whatever it ended in. A byte-order mark overrides the `encoding`."""
    stated = webencodings.Encoding(encoding or "UTF-8", codecs.lookup(encoding or "utf-8"))
    try:
        zipped = path.suffix.lower() == ".gz"
        room = limits.most_unpacked(path) if zipped else sys.maxsize
        raw: Any = gzip.open(path) if zipped else io.FileIO(path)  # noqa: SIM115
        with io.BufferedReader(raw, _SAMPLE) as file:
            _, used = webencodings.decode(file.peek(3)[:3], stated)
            text = io.TextIOWrapper(file, used.codec_info.name)
            if not used.codec_info.name.startswith("utf") and _is_utf8(file.peek(_SAMPLE)):
                raise HarnessError(
                    f"{path} is in UTF-8, so reading it as {encoding} would garble it. Save the "
                    "files that are described with it as UTF-8 too, and leave out `encoding`."
                )
            for number, line in enumerate(iter(partial(text.readline, longest + 1), ""), start=1):
                if len(line) > longest:
                    raise Record({}, path, number).error(f"it has over {longest:,} characters")
                # A short line counts for more, since it costs as much time as a longer one.
                if (room := room - max(len(line), 32)) < 0:
                    raise limits.too_large(path)
                if number == 1 and "\0" in line:
                    order = "be" if line.startswith("\0") else "le"
                    cause = f"{path} is not text, or it is UTF-16 without its mark."
                    raise UnsettledError(cause, [option("encoding", f"utf-16-{order}")])
                yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 10) : error.start + 30]
        raise UnsettledError(
            f"{path} is not valid {used.name}, and a file does not say which other `encoding` it "
            "has. The safest fix is to save it as UTF-8, since a stated encoding holds for every "
            "line of every file that is described with it.",
            [
                option("encoding", name, f"{use}: {excerpt(near.decode(name, 'replace'))}")
                for name, use in _USUAL_ENCODINGS.items()
            ],
        ) from error
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise unreadable(path, error) from error


def _is_utf8(start: bytes) -> bool:
    """Whether it has letters beyond ASCII that are valid UTF-8, as legacy text hardly ever does."""
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(start)
    return not text.isascii() and "\ufffd" not in text


def column_name(text: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(text)).lower().split())


def find_separator(suffix: str, lines: Iterable[str], known: Collection[str]) -> str:
    """That of the line with the most `known` names, since a header has no prose to mislead."""

    def names(line: str) -> int:
        return sum(column_name(cell) in known for cell in re.split('[,;\t"]', line))

    head = list(islice(filter(str.strip, lines), HEAD))
    if suffix != ".csv" and "\t" in "".join(head[:5]):
        return "\t"
    # Cut short, since the sniffer's time grows with the square of a line's length.
    head = [line[:1000] for line in head]
    sample = max(filter(names, head), key=names, default="".join(head))
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ","]  # A name is the likelier to have a comma in it.
    try:
        return sniffer.sniff(sample, "\t;,").delimiter
    except csv.Error:  # A table of one column has no separator.
        return "," if suffix == ".csv" else "\t"


def split_rows(
    path: Path, lines: Sequence[str], separator: str, *, padded: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty. `padded` allows spaces before an opening quote."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE))
    is_quoted = separator != "\t" or _has_only_quoted_fields(path, "".join(lines))
    quoting: Any = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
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
            raise Record({}, path, number).error(
                f"this is not a JSON object, which every line must be: {excerpt(line)}"
            ) from error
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
                f"found {len(values)}, starting with {excerpt(values[0])}"
            )


def read_text(path: Path, *, encoding: str | None = None) -> str:
    """The whole file, which is UTF-8, or UTF-16 with its mark, unless `encoding` says."""
    return "".join(all_lines(path, encoding, longest=sys.maxsize - 1))
