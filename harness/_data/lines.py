"""A file's bytes as lines of text."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import webencodings

from .._contracts.errors import unreadable
from .._contracts.records import Record
from . import limits
from .advice import UnsettledError, excerpt, option

_USUAL_ENCODINGS = {
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "gb18030": "Chinese",
    "cp932": "Japanese",
}


def all_lines(path: Path, encoding: str | None = None, longest: int = limits.LINE) -> Iterator[str]:
    """Each ends in \\n, whatever it ended in. A byte-order mark overrides the `encoding`."""
    stated = webencodings.Encoding(encoding or "UTF-8", codecs.lookup(encoding or "utf-8"))
    try:
        zipped = path.suffix.lower() == ".gz"
        room = limits.most_unpacked(path) if zipped else sys.maxsize
        with gzip.open(path) if zipped else path.open("rb") as file:
            _, used = webencodings.decode(file.peek(3)[:3], stated)
            text = io.TextIOWrapper(file, used.codec_info.name)
            for number, line in enumerate(iter(partial(text.readline, longest + 1), ""), start=1):
                if len(line) > longest:
                    raise Record({}, path, number).error(f"it has over {longest:,} characters")
                # A short line counts for more, since it costs as much time as a longer one.
                if (room := room - max(len(line), 32)) < 0:
                    raise limits.too_large(path)
                if number == 1 and "\0" in line:
                    cause = f"{path} is not text, or it is UTF-16 without its mark."
                    raise UnsettledError(cause, [option("encoding", "utf-16-le")])
                yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeDecodeError as error:
        near = error.object[max(0, error.start - 10) : error.start + 30]
        raise UnsettledError(
            f"{path} is not valid {used.name}, and a file does not say which other `encoding` it "
            "has. The safest fix is to save it as UTF-8.",
            [
                option("encoding", name, f"{use}: {excerpt(near.decode(name, 'replace'))}")
                for name, use in _USUAL_ENCODINGS.items()
            ],
        ) from error
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise unreadable(path, error) from error
