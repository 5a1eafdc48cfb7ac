"""Downloads. A file appears in the cache whole or not at all."""

import logging
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from .._contracts.data import Download, Hub
from .._contracts.errors import HarnessError, summarise
from .._store.files import replacing
from . import limits


def fetch_hub(hub: Hub[Any], target: Path) -> None:
    split = _load_dataset(hub.path, hub.config, hub.split)
    with replacing(target) as draft:
        split.to_parquet(draft)


def fetch_splits(path: str, config: str | None, folder: Path) -> None:
    """Each of a data set's splits, as a Parquet file of that name."""
    for name, split in _load_dataset(path, config, None).items():
        with replacing(folder / f"{name}.parquet") as draft:
            split.to_parquet(draft)


def _load_dataset(path: str, config: str | None, split: str | None) -> Any:
    """`datasets` 4 runs no data set's own code."""
    import datasets

    datasets.disable_progress_bars()
    try:
        return datasets.load_dataset(path, config, split=split)
    except Exception as error:  # It raises a dozen unrelated types.
        raise HarnessError(f"the Hub data set {path}: {summarise(error)}") from error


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
        limits.check_zip(file)
        unpacked = file.with_suffix("")
        with zipfile.ZipFile(file) as archive:
            archive.extractall(unpacked)  # It confines every member to that folder.
        file = unpacked
    file.replace(folder / file.name)
