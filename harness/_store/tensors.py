"""safetensors files with a checksum, which the format itself lacks.

The checksum stands in the file's metadata. It is the CRC-32 of the file with `_BLANK` in its place.
"""

import re
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import BinaryIO

from .files import replacing

_BLANK = b"--------"
_FIELD = re.compile(rb'"crc32": ?"(.{8})"')
_LONGEST_HEADER = 100_000_000  # As in safetensors.


class DamagedError(Exception):
    """A stored file is not what was written."""


def save_tensors(
    path: Path, save: Callable[[Path, dict[str, str]], None], metadata: Mapping[str, str] = {}
) -> None:
    """`save(file, metadata)` is the call of safetensors that writes the tensors."""
    with replacing(path) as draft:
        draft.touch()
        usual_mode = draft.stat().st_mode
        save(draft, {**metadata, "crc32": _BLANK.decode()})
        draft.chmod(usual_mode)  # safetensors makes its file readable by the owner alone.
        with draft.open("rb+") as file:
            header = _header(file)
            field = _FIELD.search(header)
            assert field is not None
            checksum = _checksum(header, file)
            file.seek(field.start(1))
            file.write(checksum)


def verify_tensors(path: Path) -> bool:
    """Raise DamagedError if the checksum is wrong. Returns whether the file has one.

    The first release wrote none.
    """
    with path.open("rb") as file:
        header = _header(file)
        if (field := _FIELD.search(header)) is None:
            return False
        if _checksum(header[: field.start(1)] + _BLANK + header[field.end(1) :], file) != field[1]:
            raise DamagedError("its checksum is wrong")
    return True


def _header(file: BinaryIO) -> bytes:
    length = file.read(8)
    return length + file.read(min(int.from_bytes(length, "little"), _LONGEST_HEADER))


def _checksum(header: bytes, rest: BinaryIO) -> bytes:
    crc = zlib.crc32(header)
    while block := rest.read(1 << 22):
        crc = zlib.crc32(block, crc)
    return b"%08x" % crc
