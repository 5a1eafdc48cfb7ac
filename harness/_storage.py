"""Writing files safely: whole or not at all, under a lock, and with checksums."""

import glob
import json
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ._contracts.errors import HarnessError
from ._contracts.hashing import cache_dir as cache_dir
from ._contracts.hashing import digest_files
from ._progress import Progress

DEFAULT_OUT = Path("results")


def require_writable(folder: Path, fix: str) -> None:
    """Fail now, and not after an hour of training."""
    try:
        with replacing(folder / ".writable") as draft:
            draft.touch()
        (folder / ".writable").unlink(missing_ok=True)
    except OSError as error:
        raise HarnessError(f"Cannot write to {folder}: {error.strerror}. {fix}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file that takes `path`'s place only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # In a folder of its own, since safetensors puts a scratch file of its own beside it.
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        yield (draft := Path(scratch, "draft"))
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)


def discard_drafts(path: Path) -> None:
    """Delete what a killed process left of writing `path`. Nobody may be writing it now."""
    for scratch in path.parent.glob(f".{glob.escape(path.name)}.*/"):
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def lock_file(path: Path) -> Path:
    return path.parent / ".locks" / path.name


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for any other process that is making `path`, and keep the others out meanwhile."""
    from filelock import FileLock

    lock_file(path).parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock_file(path)):
        discard_drafts(path)
        yield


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
    """Raise DamagedError if the checksum is wrong. Returns whether the file has one."""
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


_CHECKSUMS = ".checksums.json"


def _files(folder: Path) -> dict[str, Path]:
    named = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    # What begins with a dot is a draft or a lock.
    return {name: path for name, path in named.items() if "/." not in f"/{name}" and path.is_file()}


def write_checksums(folder: Path) -> None:
    checksums = {name: digest_files([path]) for name, path in _files(folder).items()}
    write_text(folder / _CHECKSUMS, json.dumps(checksums))


def has_checksums(folder: Path) -> bool:
    return (folder / _CHECKSUMS).is_file()


def discard_damaged(folder: Path, progress: Progress) -> None:
    """Delete the folder if a file that has a checksum has changed or gone."""
    if not _is_intact(folder):
        progress.say(f"{folder} is damaged, and will be fetched or made again.")
        shutil.rmtree(folder, ignore_errors=True)


def _is_intact(folder: Path) -> bool:
    try:
        listed = dict(json.loads((folder / _CHECKSUMS).read_bytes()))
    except FileNotFoundError:
        return True
    except (ValueError, TypeError):
        return False
    files = _files(folder)
    return all(name in files and digest_files([files[name]]) == listed[name] for name in listed)
