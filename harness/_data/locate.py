"""Looks for data in the data directory, then in the cache, and then downloads it."""

import logging
import os
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, Generic

from .._contracts.data import Data, Download, Dropped, Files, Generated, Hub, Item
from .._contracts.errors import Caveat, HarnessError, MissingInputError, summarise
from .._progress import Progress
from .._storage import cache_dir, discard_damaged, locked, replacing, write_checksums
from . import limits
from .formats import read_parquet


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


@dataclass(frozen=True)
class Located(Generic[Item]):
    paths: Sequence[Path]
    read: Callable[[], Iterable[Item | Dropped | Caveat]]
    size: int | None = None
    reader: Callable[..., Any] | None = None
    """The function that `read` calls, if the paths are all that it is given."""


class Locator:
    def __init__(self, data_dir: Path | None, progress: Progress, *, download: bool) -> None:
        given = data_dir or os.environ.get("HARNESS_DATA")
        self._data_dir = Path(given).expanduser() if given else None
        self._cache = cache_dir() / "data"
        self._progress = progress
        self._download = download

    def locate(self, title: str, data: Data[Item]) -> Located[Item]:
        for origin in data.origins:
            if isinstance(origin, Generated):
                return Located([], origin.make)
        if self._data_dir and not self._data_dir.is_dir():
            raise MissingInputError(
                f"The data directory {self._data_dir} does not exist. "
                "Correct --data-dir or HARNESS_DATA, or leave both out to download."
            )
        roots = [root for root in (self._data_dir, self._cache) if root]
        for root in roots:
            if root is self._cache and data.folders:
                discard_damaged(root / data.folders[0], self._progress)
            if found := _search(root, data):
                return found

        tried = [f"{root / data.folders[0]}: not there" for root in roots]
        for source, fetch in self._downloads(data):
            if not self._download:
                tried.append(f"{source}: not tried yet; `compare` and `data fetch` download it")
                continue
            self._progress.say(f"Downloading {title} from {source}")
            with locked(self._cache / data.folders[0]):
                try:
                    if not _search(self._cache, data):
                        fetch()
                        write_checksums(self._cache / data.folders[0])
                except HarnessError as error:
                    tried.append(str(error))
                    continue
            if found := _search(self._cache, data):
                return found
            tried.append(f"{source}: the download lacks the expected files")
        raise MissingInputError(_not_found(title, data, tried))

    def _downloads(self, data: Data[Any]) -> Iterable[tuple[str, Callable[[], None]]]:
        folder = self._cache / data.folders[0]
        for origin in data.origins:
            if isinstance(origin, Hub):
                target = folder / (origin.config or "") / f"{origin.split}.parquet"
                yield f"the Hub data set {origin.path}", partial(fetch_hub, origin, target)
            elif isinstance(origin, Files) and origin.download:
                yield origin.download.urls[0], partial(fetch_file, origin.download, folder)


def _not_found(title: str, data: Data[Any], tried: Sequence[str]) -> str:
    files = next((origin.patterns for origin in data.origins if isinstance(origin, Files)), ())
    source = f" from {data.homepage}" if data.homepage else ""
    return "\n  - ".join([f"Cannot find {title}. Tried:", *tried]) + (
        f"\nGet {', '.join(files) or 'its Parquet files'}{source}, put that in a folder named "
        f"{data.folders[0]}, and give the folder above it as --data-dir or HARNESS_DATA."
    )


def _search(root: Path, data: Data[Item]) -> Located[Item] | None:
    names = {_plain(name) for name in data.folders}
    folders = sorted(path for path in root.glob("*/") if _plain(path.name) in names)
    for folder in folders:
        for origin in data.origins:
            if isinstance(origin, Files):
                matches = [_matching(folder, pattern) for pattern in origin.patterns]
                if all(matches):
                    paths = [path for match in matches for path in match]
                    return Located(paths, partial(origin.read, *paths), origin.size, origin.read)
            elif isinstance(origin, Hub) and (paths := _shards(folder, origin)):
                return Located(paths, partial(_read_hub, origin, paths))
    return None


def _read_hub(hub: Hub[Item], paths: Sequence[Path]) -> Iterable[Item | Dropped | Caveat]:
    return hub.read(read_parquet(*paths))


def _shards(folder: Path, hub: Hub[Any]) -> list[Path]:
    """A split as we save it, or as the Hub's repository holds it."""
    for place in (folder / (hub.config or ""), folder):
        for pattern in (f"{hub.split}.parquet", f"{hub.split}-*.parquet"):
            if paths := sorted(place.glob(pattern)):
                return paths
    return []


def _matching(folder: Path, pattern: str) -> list[Path]:
    """The matches nearest to the top, since archives unpack into a folder of their own."""
    level = [folder]
    while level:
        inside = sorted(
            path for parent in level for path in parent.iterdir() if not path.name.startswith(".")
        )
        if found := [path for path in inside if fnmatchcase(path.name.lower(), pattern.lower())]:
            if len({path.parent for path in found}) > 1:
                places = " and ".join(sorted({str(path.parent) for path in found}))
                raise HarnessError(f"{pattern} is in {places}. Keep one copy under {folder}.")
            return found
        level = [path for path in inside if path.is_dir() and not path.is_symlink()]
    return []


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))
