"""Notes the size of what was downloaded, so that a file cut short later is fetched again."""

import json
import shutil
from pathlib import Path

from .._disk import write_text
from .._progress import Progress

_RECEIPT = ".sizes.json"


def _sizes(folder: Path) -> dict[str, int]:
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    # What begins with a dot is a draft or a lock.
    return {
        name: f.stat().st_size
        for name, f in files.items()
        if "/." not in f"/{name}" and f.is_file()
    }


def write_receipt(folder: Path) -> None:
    write_text(folder / _RECEIPT, json.dumps(_sizes(folder)))


def discard_damaged(folder: Path, progress: Progress) -> None:
    try:
        whole = json.loads((folder / _RECEIPT).read_bytes()).items() <= _sizes(folder).items()
    except FileNotFoundError:
        return
    except ValueError:
        whole = False
    if not whole:
        progress.say(f"The download in {folder} is damaged, and will be fetched again.")
        shutil.rmtree(folder, ignore_errors=True)
