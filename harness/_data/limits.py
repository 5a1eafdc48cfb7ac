"""Bounds far above real data, so that a broken or hostile file is refused early."""

import gzip
import io
import zipfile
import zlib
from pathlib import Path
from typing import IO

from .._contracts.errors import HarnessError, unreadable

LINE = 16 << 20
"""Characters."""
_EXPANSION, _ALWAYS_ALLOWED, _ARCHIVE = 200, 64 << 20, 64 << 30


def most_unpacked(path: Path) -> int:
    """The bytes that a compressed file may hold."""
    return min(_ARCHIVE, max(_ALWAYS_ALLOWED, _EXPANSION * path.stat().st_size))


def too_large(path: Path) -> HarnessError:
    return HarnessError(
        f"{path} unpacks to more than {most_unpacked(path) >> 20:,} MiB, the limit for its size. "
        "If it is sound, unpack it yourself, or save it as plain text."
    )


def open_unpacked(path: Path) -> IO[bytes]:
    """For a reader that must seek in a file, which may be gzipped."""
    if path.suffix.lower() != ".gz":
        return path.open("rb")
    try:
        with gzip.open(path) as packed:
            content = io.BytesIO()
            while block := packed.read(1 << 20):
                if content.tell() + content.write(block) > most_unpacked(path):
                    raise too_large(path)
    except (EOFError, zlib.error) as error:
        raise unreadable(path, error) from error
    return content


def check_zip(path: Path, plain: IO[bytes] | None = None) -> None:
    """`plain` is the archive itself, if `path` is gzipped."""
    with zipfile.ZipFile(plain or path) as archive:
        # zipfile reads no more of a member than its stated size.
        if sum(member.file_size for member in archive.infolist()) > most_unpacked(path):
            raise too_large(path)
