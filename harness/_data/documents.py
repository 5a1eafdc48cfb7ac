"""Readers of XML and TOML, and of data sets that come as many small files."""

from __future__ import annotations

import tarfile
import tomllib
import zlib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._contracts.errors import HarnessError, summarise, unreadable
from . import limits
from .advice import UnsettledError
from .text import all_lines

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element


def read_members(path: Path, pattern: str) -> list[tuple[Path, bytes]]:
    """The matching files of a folder or a tar archive, by name. Nothing is unpacked to disk."""

    def wanted(member: Path) -> bool:
        return fnmatchcase(member.as_posix(), pattern) and not member.name.startswith(".")

    try:
        if path.is_dir():
            files = (file for file in path.rglob("*") if file.is_file())
            return sorted((file, file.read_bytes()) for file in files if wanted(file))
        members, room = [], limits.most_unpacked(path)
        with tarfile.open(path) as archive:
            for member in archive:
                if (room := room - member.size - tarfile.BLOCKSIZE) < 0:
                    raise limits.too_large(path)
                if (
                    member.isfile()
                    and wanted(Path("/", member.name))
                    and (file := archive.extractfile(member))
                ):
                    members.append((path / member.name, file.read()))
        return sorted(members)
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise unreadable(path, error) from error


def read_xml(path: Path, content: bytes | None = None) -> Element:
    """The root of the file, or of `content` if given. No entity is expanded or DTD fetched."""
    from defusedxml import ElementTree

    try:
        return ElementTree.fromstring(path.read_bytes() if content is None else content)
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        raise HarnessError(
            f"Cannot read {path} as XML ({summarise(error)}). Replace it with the official file."
        ) from error


def read_toml(path: Path) -> dict[str, Any]:
    """The file's table. It may be UTF-8, or UTF-16 with its byte-order mark."""
    try:
        return tomllib.loads("".join(all_lines(path)))
    except (ValueError, UnsettledError) as error:
        raise HarnessError(f"Cannot read {path} as TOML. {summarise(error)}") from error
