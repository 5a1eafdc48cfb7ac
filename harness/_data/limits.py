"""Bounds far above real data, so that a broken or hostile file is refused early."""

import zipfile
from pathlib import Path

from .._contracts.errors import HarnessError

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


def check_zip(path: Path, plain: Path | None = None) -> None:
    """`plain` is the archive itself, if `path` is gzipped."""
    with zipfile.ZipFile(plain or path) as archive:
        # zipfile reads no more of a member than its stated size.
        if sum(member.file_size for member in archive.infolist()) > most_unpacked(path):
            raise too_large(path)
