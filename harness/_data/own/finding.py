"""Finds the folder of a task that `--task` names, downloading it if it is on the Hub."""

import re
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..._contracts.errors import HarnessError, MissingInputError
from ..._contracts.tasks import Task
from ..._progress import Progress
from ..._storage import cache_dir, discard_damaged, locked, write_receipt
from ..advice import advising, setting
from ..locate import fetch_splits
from .naming import HUB, POOL, short_name
from .spec import FILE, Spec
from .task import folder_task


def own_task(name: str, progress: Progress, *, download: bool) -> Task:
    folder = Path(name).expanduser()
    if name.startswith(HUB):
        spec = Spec(hub=name.removeprefix(HUB))
        where = f"Save this as {FILE} in a new folder, and give that folder as --task."
        advise = partial(advising, None, where, setting("hub", spec.hub))
    elif folder.is_dir():
        spec = Spec.read(folder / FILE) if (folder / FILE).is_file() else Spec()
        advise = partial(advising, folder / FILE, f"Save this as {folder / FILE}.")
    else:
        raise HarnessError(
            f"{name} is not a folder. Give the one that holds train.csv or the like, or name a "
            f"data set on the Hub as {HUB}OWNER/NAME."
        )
    files = _hub_folder(spec.hub, progress, download=download) if spec.hub else folder
    with advise():
        task = folder_task(files, short_name(name), spec, advise)
    if spec.facts:  # As for the built-in tasks that have gold facts.
        return replace(task, knowledge=f"{POOL}{folder.resolve()}", retriever="bm25")
    return task


def _hub_folder(name: str, progress: Progress, *, download: bool) -> Path:
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(:\w[\w.-]*)?", name):
        raise HarnessError(
            f"{name} names no data set on the Hub. Give OWNER/NAME or OWNER/NAME:CONFIG."
        )
    folder = cache_dir() / "data" / f"hub--{re.sub('[/:]', '--', name)}"
    discard_damaged(folder, progress)
    if not folder.is_dir():
        if not download:
            raise MissingInputError(
                f"The Hub data set {name} is not cached; `compare` downloads it."
            )
        with locked(folder), tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
            if not folder.is_dir():
                progress.say(f"Downloading the Hub data set {name}")
                path, _, config = name.partition(":")
                fetch_splits(path, config or None, draft := Path(scratch, "splits"))
                write_receipt(draft)
                draft.rename(folder)
    return folder
