"""A file's bytes as lines of text."""

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .._contracts.errors import unreadable, warn
from .._contracts.records import Record
from . import limits

_UNDECODED = re.compile("[\udc80-\udcff]")
# Western text has no long runs of accented letters, and Windows-1252 leaves five bytes unused.
_NOT_WESTERN = re.compile("[\udcc0-\udcff]{4}|[\udc81\udc8d\udc8f\udc90\udc9d]")


def all_lines(path: Path, longest: int = limits.LINE) -> Iterator[str]:
    """Each ends in \\n, whatever it ended in. The file may be gzipped."""
    unicode = western = None
    for number, line in enumerate(_raw_lines(path, longest), start=1):
        if not line.isascii():
            if not _UNDECODED.search(line):
                unicode = unicode or number
            elif _NOT_WESTERN.search(line):
                raise Record({}, path, number).error("this is not UTF-8; save the file as UTF-8")
            else:
                if not western:
                    warn(f"{path} is not UTF-8, and is read as Windows-1252.")
                western = western or number
                line = line.encode(errors="surrogateescape").decode("cp1252", "replace")
            if unicode and western:
                raise Record({}, path, western).error(f"this is not UTF-8, and line {unicode} is")
        yield line


def _raw_lines(path: Path, longest: int) -> Iterator[str]:
    try:
        zipped = path.suffix.lower() == ".gz"
        room = limits.most_unpacked(path) if zipped else sys.maxsize
        with gzip.open(path) if zipped else path.open("rb") as file:
            start = file.read(64)
            wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            if start.count(0) > len(start) / 4 and not wide:
                raise Record({}, path, 1).error(
                    "this is no text, or UTF-16 without its mark; save it as UTF-8"
                )
            file.seek(0)
            # Undecodable bytes pass as surrogates, so that an error can name their line.
            text = io.TextIOWrapper(file, "utf-16" if wide else "utf-8-sig", "surrogateescape")
            for number, line in enumerate(iter(partial(text.readline, longest + 1), ""), start=1):
                if len(line) > longest:
                    raise Record({}, path, number).error(f"it has over {longest:,} characters")
                # A short line counts for more, since it costs as much time as a longer one.
                if (room := room - max(len(line), 32)) < 0:
                    raise limits.too_large(path)
                yield line
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise unreadable(path, error) from error
