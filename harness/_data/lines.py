"""A file's bytes as lines of text."""

import gzip
import io
import math
import re
import sys
import zlib
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from .._contracts.errors import HarnessError, unreadable, warn
from .._contracts.records import Record
from . import limits

_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]
"""In order of preference."""
_MOST_NOISE = 0.3
"""Nearly any bytes are valid Windows-1252, but another alphabet's come out noisier than this."""
_SAMPLE = 256 << 20
"""The bytes from which the encoding is detected, since a knowledge file may not fit in memory."""
_FIX = "save the file as UTF-8, or name its `encoding` in the TOML file that describes it"
# What UTF-8's accented letters and curly quotes become when they are read as Windows-1252.
_GARBLED = re.compile("[ÂÃ][\xa0-\xbf]|â€")


def all_lines(path: Path, encoding: str | None = None, longest: int = limits.LINE) -> Iterator[str]:
    """Each ends in \\n, whatever it ended in. The file may be gzipped."""
    try:
        zipped = path.suffix.lower() == ".gz"
        room = limits.most_unpacked(path) if zipped else sys.maxsize
        with gzip.open(path) if zipped else path.open("rb") as file:
            sample = file.read(min(_SAMPLE, room + 1)) + file.readline(limits.LINE)
            if len(sample) > room:
                raise limits.too_large(path)
            detected = None if encoding else _detect(path, sample)
            del sample
            file.seek(0)
            text = io.TextIOWrapper(file, encoding or detected)
            for number, line in enumerate(iter(partial(text.readline, longest + 1), ""), start=1):
                if len(line) > longest:
                    raise Record({}, path, number).error(f"it has over {longest:,} characters")
                # A short line counts for more, since it costs as much time as a longer one.
                if (room := room - max(len(line), 32)) < 0:
                    raise limits.too_large(path)
                if number == 1 and "\0" in line:
                    cause = "this is not text, or it is UTF-16 without its mark"
                    raise Record({}, path, number).error(f"{cause}; {_FIX}")
                if detected == "cp1252" and _GARBLED.search(line):
                    cause = "this is UTF-8, and another part of the file is not"
                    raise Record({}, path, number).error(f"{cause}; {_FIX}")
                yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError as error:
        raise HarnessError(f"{path} is not valid {encoding or detected}; {_FIX}.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable(path, error) from error


def _detect(path: Path, sample: bytes) -> str:
    from charset_normalizer import from_bytes

    # With no threshold, since rare characters can make sound UTF-8 look noisier than Windows-1252.
    matches = from_bytes(
        sample, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    found = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if found is None or (found.encoding == "cp1252" and found.chaos > _MOST_NOISE):
        raise HarnessError(f"{path} is not UTF-8, UTF-16 or Windows-1252; {_FIX}.")
    if found.encoding == "cp1252":
        _warn_once(path, path.resolve())
    return "utf_8" if found.encoding == "ascii" else found.encoding


@cache
def _warn_once(path: Path, resolved: Path) -> None:
    """A file is opened several times, for its header and for its rows."""
    warn(f"{path} is not UTF-8, and is read as Windows-1252. If that is wrong, {_FIX}.")
