"""Downloads. A file appears in the cache whole or not at all."""

import logging
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from .._contracts.data import Download, Hub
from .._disk import replacing
from .._errors import HarnessError, summarise


def fetch_hub(hub: Hub[Any], target: Path) -> None:
    import datasets

    datasets.disable_progress_bars()
    try:
        split = datasets.load_dataset(hub.path, hub.config, split=hub.split)
    except Exception as error:  # It raises a dozen unrelated types.
        raise HarnessError(f"the Hub data set {hub.path}: {summarise(error)}") from error
    with replacing(target) as draft:
        split.to_parquet(draft)


def fetch_file(download: Download, folder: Path) -> None:
    import pooch

    pooch.get_logger().setLevel(logging.WARNING)
    folder.mkdir(parents=True, exist_ok=True)
    failures = []
    for url in download.urls:
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
            try:
                file = pooch.retrieve(url, download.sha256, download.filename, scratch)
                _install(Path(file), folder)
            except (OSError, ValueError, zipfile.BadZipFile) as error:
                failures.append(f"{url}: {summarise(error)}")
            else:
                return
    raise HarnessError("\n  - ".join(failures))


def _install(file: Path, folder: Path) -> None:
    if file.suffix == ".zip":
        unpacked = file.with_suffix("")
        with zipfile.ZipFile(file) as archive:
            archive.extractall(unpacked)  # It confines every member to that folder.
        file = unpacked
    file.replace(folder / file.name)
