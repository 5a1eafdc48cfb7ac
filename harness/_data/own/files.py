"""Which of a folder's files hold each split."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..._contracts.errors import HarnessError
from ..advice import UnsettledError, option
from ..described import Description
from ..formats import read_toml
from ..tables import SUFFIXES, matching, read_header, read_table, suffix_of
from ..text import column_name
from .names import KNOWN, QUESTION
from .spec import FILE, SPLITS, Spec

_SPLIT_OF = {"train": "train", "training": "train", "test": "test"}
_SPLIT_OF |= dict.fromkeys(("dev", "valid", "validation", "val"), "dev")
_SHARD = re.compile(r"-\d+-of-(\d+)(-[0-9a-f]{16})?(?=\.)")

Files = Mapping[str, Sequence[Path]]
"""By split."""


def find_files(folder: Path, spec: Spec) -> tuple[Files, Files]:
    """The files of each split, and any files of their labels."""
    labels = {str(split): _matching(folder, names, ()) for split, names in spec.label_files.items()}
    taken = [path for paths in labels.values() for path in paths]
    if spec.file:
        return {"dev": _matching(folder, [spec.file], taken)}, labels
    files = {str(split): _matching(folder, names, taken) for split, names in spec.files.items()}
    given = [path for paths in files.values() for path in paths]
    if twice := [path for path in given if given.count(path) > 1]:
        raise HarnessError(f"`files` in {folder / FILE} names {twice[0].name} twice. Keep one.")
    # In a clone of a Hub repository, the files are one level down.
    levels = ([p for p in matching(folder, level) if _split_of(p)] for level in ("*", "*/*"))
    named = [path for path in next(filter(None, levels), []) if path not in taken + given]
    for split in SPLITS:
        if split not in files and (found := _choose(folder, split, named, files.get("train"))):
            files[split] = found
        if split == "dev" and "train" not in files and not _is_only_scored(folder, files, spec):
            names = [path.name for path in matching(folder, "*") if path.name != FILE][:10]
            raise UnsettledError(
                f"{folder} has no training file, such as train.csv, in one of: "
                f"{', '.join(SUFFIXES)}.",
                [option(f"files.{each}", name) for each in SPLITS[:2] for name in names],
            )
        if split in labels and split not in files:
            raise HarnessError(
                f"`label_files` names {split}, which has no file. Add it to `files`."
            )
    return files, labels


def has_task(folder: Path) -> bool:
    """Whether it seems to be a task's folder, and not one of documents."""
    files = [path for level in ("*", "*/*") for path in matching(folder, level)]
    tables = [path for path in files if suffix_of(path) in SUFFIXES and suffix_of(path) != ".txt"]
    is_named = (folder / FILE).is_file() or any(map(_split_of, files))
    return is_named or 2 * len(tables) >= len(files) > 0


def has_questions(path: Path) -> bool:
    """Whether it seems to be a task's file, and not one of knowledge."""
    with suppress(HarnessError):
        if path.suffix == ".toml":
            settings = read_toml(path)
            if settings.keys() - Description.model_fields.keys():
                return True
            path = next(iter(matching(path.parent, str(settings.get("file")))), path)
        is_delimited = suffix_of(path) in (".csv", ".tsv")
        if is_delimited or suffix_of(path) in (".jsonl", ".json", ".xlsx", ".parquet"):
            names = (
                read_header(path, KNOWN)
                if is_delimited
                else [n for r in read_table(path, KNOWN)[:1] for n in r.columns]
            )
            return any(QUESTION.fullmatch(column_name(name)) for name in names)
    return False


def _is_only_scored(folder: Path, files: Files, spec: Spec) -> bool:
    """Whether it has a dev file, and no table that may be the training file by another name."""
    tables = (path for path in matching(folder, "*") if suffix_of(path) in SUFFIXES)
    return "dev" in files and ("dev" in spec.files or all(map(_split_of, tables)))


def unread_dev_files(folder: Path, used: Sequence[Path]) -> list[str]:
    """The names of files that may be meant for scoring."""
    names = (path.name for path in sorted(folder.iterdir()) if path not in used)
    return [name for name in names if re.search(r"(^|[\W_])(dev|val|eval)", name.lower())]


def likely_label_files(folder: Path, files: Files) -> dict[str, str]:
    """By split, a file beside it that is named like train-labels.lst."""
    return {
        split: other.relative_to(folder).as_posix()
        for split, paths in files.items()
        for other in matching(paths[0].parent, "*")
        if _words(other) in ([*_words(paths[0]), word] for word in ("label", "labels"))
    }


def _matching(folder: Path, patterns: Sequence[str], taken: Sequence[Path]) -> list[Path]:
    paths = []
    for pattern in patterns:
        if not (
            found := [p for p in matching(folder, pattern) if p not in (*taken, folder / FILE)]
        ):
            present = ", ".join(sorted(path.name for path in folder.iterdir()))
            raise HarnessError(f"No file in {folder} matches {pattern!r}. It has: {present}.")
        paths += found
    return paths


def _words(path: Path) -> list[str]:
    stem = _SHARD.sub("", path.name.lower()).removesuffix(".gz").removesuffix(suffix_of(path))
    return re.findall(r"[^\W_]+", stem)


def _split_of(path: Path) -> str | None:
    splits = {_SPLIT_OF[word] for word in _words(path) if word in _SPLIT_OF}
    is_table = suffix_of(path) in SUFFIXES and not {"label", "labels"} & set(_words(path))
    return splits.pop() if is_table and len(splits) == 1 else None


def _choose(
    folder: Path, split: str, named: Sequence[Path], train: Sequence[Path] | None
) -> list[Path]:
    """The file or shards that are named like the training file, or else by the split alone."""

    def rest(path: Path) -> list[str]:
        return [word for word in _words(path) if word not in _SPLIT_OF]

    paths = [path for path in named if _split_of(path) == split]
    alike = [path for path in paths if train and rest(path) == rest(train[0]) != []]
    plain = [path for path in paths if not rest(path)]
    whole = [path for path in plain if not _SHARD.search(path.name)]
    paths = alike or whole or plain or ([] if train else paths)
    names = list({_SHARD.sub(r"-*-of-\1*", p.relative_to(folder).as_posix()): 0 for p in paths})
    options = [option(f"files.{split}", name) for name in names]
    if len(names) > 1:
        cause = f"In {folder}, {' and '.join(names)} could each be the {split} split."
        raise UnsettledError(cause, options)
    if paths and (shard := _SHARD.search(paths[0].name)) and int(shard[1]) != len(paths):
        cause = f"{folder} has {len(paths)} of the {int(shard[1])} shards of the {split} split."
        raise UnsettledError(f"{cause} Download the others, or else read these alone.", options)
    return paths
