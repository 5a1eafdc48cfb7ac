"""A receipt lists a cached folder's files with their checksums, so that damage is noticed."""

import json
import shutil
from pathlib import Path

from .._contracts.hashing import digest_files
from .._progress import Progress
from .files import write_text

_RECEIPT = ".checksums.json"
_OLD_RECEIPT = ".sizes.json"
"""The first release noted only sizes."""


def _files(folder: Path) -> dict[str, Path]:
    named = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    # What begins with a dot is a draft or a lock.
    return {name: path for name, path in named.items() if "/." not in f"/{name}" and path.is_file()}


def write_receipt(folder: Path) -> None:
    checksums = {name: digest_files([path]) for name, path in _files(folder).items()}
    write_text(folder / _RECEIPT, json.dumps(checksums))


def has_receipt(folder: Path) -> bool:
    return (folder / _RECEIPT).is_file()


def discard_damaged(folder: Path, progress: Progress) -> None:
    """Delete the folder if a file that its receipt lists has changed or gone."""
    if not _is_intact(folder):
        progress.say(f"{folder} is damaged, and will be fetched or made again.")
        shutil.rmtree(folder, ignore_errors=True)


def _is_intact(folder: Path) -> bool:
    has_checksums = has_receipt(folder)
    try:
        listed = dict(
            json.loads((folder / (_RECEIPT if has_checksums else _OLD_RECEIPT)).read_bytes())
        )
    except FileNotFoundError:
        return True
    except (ValueError, TypeError):
        return False
    files = _files(folder)
    return listed.keys() <= files.keys() and all(
        value == (digest_files([files[name]]) if has_checksums else files[name].stat().st_size)
        for name, value in listed.items()
    )
