"""Which of a folder's files hold each split."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ..._contracts.errors import HarnessError
from ..advice import UnsettledError, option
from ..tables import SUFFIXES, suffix_of
from .spec import FILE, SPLITS, Spec

_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "valid", "validation", "val"), "dev"),
    "test": "test",
}
_SHARD = re.compile(r"-(\d+)-of-(\d+)(-[0-9a-f]{16})?$")
_LIKE_DEV = re.compile(r"(^|[\W_])(dev|val|eval)", re.IGNORECASE)

Files = Mapping[str, Sequence[Path]]
"""By split."""


class _Name(NamedTuple):
    """What a file's name says: ARC-Easy-Train.jsonl is train, with the rest `arc easy`."""

    split: str
    rest: tuple[str, ...]


def find_files(folder: Path, spec: Spec) -> tuple[Files, Files]:
    """The files of each split, and any files of their labels."""
    labels = {str(split): _matching(folder, names, ()) for split, names in spec.label_files.items()}
    taken = [path for paths in labels.values() for path in paths]
    files = {str(split): _matching(folder, names, taken) for split, names in spec.files.items()}
    given = [path for paths in files.values() for path in paths]
    if twice := [path for path in given if given.count(path) > 1]:
        raise HarnessError(f"`files` in {folder / FILE} names {twice[0].name} twice. Keep one.")

    named = _by_name([path for path in _tables(folder) if path not in taken + given])
    if "train" not in files:
        files["train"] = _choose(folder, "train", named, None) or _no_training_file(folder)
    # Another split is taken for granted only if its name is plain, or like that of train.
    train = _name(files["train"][0])
    for split in ("dev", "test"):
        if split not in files and (
            found := _choose(folder, split, named, train.rest if train else ())
        ):
            files[split] = found
    if unused := labels.keys() - files.keys():
        raise HarnessError(
            f"`label_files` names {min(unused)}, which has no file. Add it to `files`."
        )
    return files, labels


def unread_dev_files(folder: Path, used: Sequence[Path]) -> list[str]:
    """The names of files that may be meant for scoring."""
    paths = (path for path in sorted(folder.iterdir()) if path not in used)
    return [path.name for path in paths if _LIKE_DEV.search(path.name)]


def likely_label_files(folder: Path, files: Files) -> dict[str, str]:
    """By split, a file beside it that is named like train-labels.lst."""
    found = {}
    for split, [path, *others] in files.items():
        beside = [
            other
            for other in sorted(path.parent.iterdir())
            if _is_labels(other) and [w for w in _words(other) if "label" not in w] == _words(path)
        ]
        if len(beside) == 1 and not others:
            found[split] = beside[0].relative_to(folder).as_posix()
    return found


def _matching(folder: Path, patterns: Sequence[str], taken: Sequence[Path]) -> list[Path]:
    paths = []
    for pattern in patterns:
        if (folder / pattern).is_file():
            paths.append(folder / pattern)
            continue
        globbed = folder.glob(pattern) if pattern.strip("./") and not Path(pattern).anchor else ()
        found = [p for p in globbed if _is_visible(p) and p.name != FILE and p not in taken]
        if not found:
            present = ", ".join(sorted(path.name for path in folder.iterdir()))
            raise HarnessError(
                f"No file in {folder} matches {pattern!r} of {FILE}. It has: {present}."
            )
        paths += sorted(found, key=_natural_order)
    return paths


def _natural_order(path: Path) -> str:
    """So that part-10 follows part-9."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.as_posix())


def _is_visible(path: Path) -> bool:
    # Excel leaves ~$name.xlsx beside a workbook that is open.
    return path.is_file() and not path.name.startswith((".", "~$"))


def _tables(folder: Path) -> list[Path]:
    """Those in the folder; or, as in a clone of a Hub repository, those one level down."""
    for pattern in ("*", "*/*"):
        paths = [
            p for p in sorted(folder.glob(pattern)) if _is_visible(p) and suffix_of(p) in SUFFIXES
        ]
        if any(map(_name, paths)):
            return paths
    return []


def _stem(path: Path) -> str:
    return path.name.lower().removesuffix(".gz").removesuffix(suffix_of(path))


def _words(path: Path) -> list[str]:
    return re.findall(r"[^\W_]+", _SHARD.sub("", _stem(path)))


def _is_labels(path: Path) -> bool:
    return bool({"label", "labels"} & set(_words(path)))


def _name(path: Path) -> _Name | None:
    words = _words(path)
    splits = {_WORDS[word] for word in words if word in _WORDS}
    if len(splits) != 1 or _is_labels(path):
        return None
    return _Name(splits.pop(), tuple(word for word in words if word not in _WORDS))


def _by_name(paths: Sequence[Path]) -> list[tuple[_Name, list[Path]]]:
    """Each file that names a split. The shards of one split count as one."""
    groups: dict[tuple[Path, str, str], list[Path]] = {}
    for path in paths:
        key = _SHARD.sub(r"-*-of-\2", _stem(path)) if _SHARD.search(_stem(path)) else path.name
        groups.setdefault((path.parent, key, suffix_of(path)), []).append(path)
    return [(name, group) for group in groups.values() if (name := _name(group[0]))]


def _choose(
    folder: Path,
    split: str,
    named: Sequence[tuple[_Name, list[Path]]],
    like: tuple[str, ...] | None,
) -> list[Path]:
    """`like` is the rest of the name that the file must have, unless it has none."""
    of_split = [(name.rest, paths) for name, paths in named if name.split == split]
    plain = [paths for rest, paths in of_split if not rest]
    alike = [paths for rest, paths in of_split if like in (None, rest)]
    found = alike if like and alike else plain or alike
    # A file named just train.csv wins over shards beside it, as it did in the first release.
    found = [paths for paths in found if _stem(paths[0]) in _WORDS] or found
    if len(found) > 1:
        names = [_pattern(folder, paths) for paths in found]
        raise UnsettledError(
            f"In {folder}, {' and '.join(names)} could {'both' if len(names) == 2 else 'each'} be "
            f"the {split} split.",
            [option(f"files.{split}", name) for name in names],
        )
    if found and (shard := _SHARD.search(_stem(found[0][0]))) and int(shard[2]) != len(found[0]):
        raise UnsettledError(
            f"{folder} has {len(found[0])} of the {int(shard[2])} shards of the {split} split. "
            "Download the others, or else read these alone.",
            [option(f"files.{split}", _pattern(folder, found[0]))],
        )
    return found[0] if found else []


def _pattern(folder: Path, paths: Sequence[Path]) -> str:
    name = paths[0].relative_to(folder).as_posix()
    return re.sub(r"-\d+(-of-\d+)[^.]*", r"-*\1*", name) if _SHARD.search(_stem(paths[0])) else name


def _no_training_file(folder: Path) -> list[Path]:
    names = [p.name for p in sorted(folder.iterdir()) if _is_visible(p) and p.name != FILE]
    cause = f"{folder} has no training file, such as train.csv, in one of: {', '.join(SUFFIXES)}."
    if not names:
        raise HarnessError(f"{cause} Put one there.")
    lines = [option(f"files.{split}", name) for split in SPLITS[:2] for name in names[:10]]
    raise UnsettledError(cause, lines)
