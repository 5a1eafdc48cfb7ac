"""leaderboard.json, which holds no text of the data, and the files beside it that do."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TypeVar

from .._contracts.errors import HarnessError, check_format, summarise
from .._contracts.results import Board, Changes, LeaderboardData
from .._storage import locked, write_text
from .migrations import keep_old_board, lacks_checksum

FORMAT = 1
_CHECKED_FORMAT = 2
"""That of the other files, which have a checksum."""
_CHECKSUM = ', "checksum": "'
BOARD, EXAMPLES, TEXTS, REQUESTS = "leaderboard.json", "examples.json", "texts", "requests.json"

Stored = TypeVar("Stored")


def write_board(folder: Path, board: LeaderboardData, markdown: str) -> None:
    with locked(folder / BOARD):
        keep_old_board(folder / BOARD)
        changes = board.changes
        with suppress(HarnessError):  # A damaged file has nothing to keep.
            changes = {**read_changes(folder), **changes}
        write_text(folder / BOARD, board_json(board))
        write_text(folder / "leaderboard.md", markdown)
        write_checked(folder / EXAMPLES, {"changes": {k: asdict(c) for k, c in changes.items()}})


def board_json(board: LeaderboardData) -> str:
    fields = asdict(replace(board, changes={}))
    del fields["changes"], fields["folders"]
    text = json.dumps({"format": FORMAT, **fields}, indent=1, allow_nan=False)
    # A list of numbers or single words takes one line. No JSON string holds a line break.
    short = re.compile(r'\[(?:\n *[-+.\w"]+,?)+\n *\]')
    return short.sub(lambda match: "".join(match[0].split()), text) + "\n"


def read_changes(folder: Path) -> Mapping[str, Changes]:
    """Those of all the folder's leaderboards."""
    if not (folder / EXAMPLES).is_file():
        return {}
    stored = read_stored(folder / EXAMPLES, dict[str, Mapping[str, Changes]], checked=True)
    return stored.get("changes", {})


def read_board(path: Path, kind: type[Board]) -> Board:
    file = path / BOARD if path.is_dir() else path
    board = replace(read_stored(file, kind), folders=())
    keys = [(cell.row, cell.task) for cell in board.cells]
    if not keys or len(set(keys)) < len(keys) or {task for _, task in keys} - board.tasks.keys():
        raise _damaged(file, "it has no cell, one twice, or one of a task that it does not list")
    for name, column in board.tasks.items():
        per_example = (column.gold, column.groups, column.clusters, column.folds)
        lengths = {len(values) for values in per_example if values}
        if len(lengths) != 1 or not column.metrics:
            raise _damaged(file, f"the labels or metrics of {name} are not valid")
    return in_folder(board, path, read_changes(path)) if path.is_dir() else board


def in_folder(board: Board, folder: Path, changes: Mapping[str, Changes]) -> Board:
    own = {cell.key: changes[cell.key] for cell in board.cells if cell.key in changes}
    return replace(board, changes=own, folders=[folder.resolve()])


@dataclass(frozen=True, kw_only=True)
class ExampleTexts:
    """Of one task, under its column's digest."""

    texts: Sequence[str]
    choices: Sequence[Sequence[str]]
    answers: Sequence[Sequence[str]] = ()
    """For generation, each example's right ones."""

    def fits(self, seeds: int, examples: int) -> bool:
        return len(self.texts) == len(self.choices) == len(self.answers or self.texts) == examples


@dataclass(frozen=True, kw_only=True)
class CellTexts:
    """Of one cell, under its key. Its lists are by seed, and then by example."""

    probabilities: Sequence[Sequence[Sequence[float]]]
    retrieved: Sequence[Sequence[Sequence[int]]]
    """Places in `descriptions`."""
    descriptions: Sequence[str]
    sources: Sequence[str] = ()
    """Where each of those is from, if they are passages of documents."""
    answers: Sequence[Sequence[str]] = ()
    """Those that were generated."""

    def given(self, seed: int, example: int, *, with_sources: bool = False) -> list[str]:
        places = self.retrieved[seed][example]
        sources = [self.sources[i] if with_sources and self.sources else "" for i in places]
        pairs = zip(places, sources, strict=True)
        return [f"{source and f'[{source}] '}{self.descriptions[i]}" for i, source in pairs]

    def fits(self, seeds: int, examples: int) -> bool:
        places = {place for seed in self.retrieved for example in seed for place in example}
        return (
            len(self.probabilities) == len(self.retrieved) == seeds
            and all(len(seed) in (0, examples) for seed in self.probabilities)
            and all(len(seed) == examples for seed in self.retrieved)
            and places == set(range(len(self.descriptions)))
        )


Texts = TypeVar("Texts", ExampleTexts, CellTexts)


def texts_path(folder: Path, name: str) -> Path:
    return folder / TEXTS / f"{Path(name).name}.json"


def save_texts(folder: Path, name: str, make: Callable[[], ExampleTexts | CellTexts]) -> None:
    """The name is a digest of what they follow from, so a file that is intact is up to date."""
    path = texts_path(folder, name)
    if not (path.is_file() and _is_intact(path.name, path.read_bytes())):
        write_checked(path, vars(make()))


def load_texts(
    folders: Iterable[Path], name: str, kind: type[Texts], seeds: int, examples: int
) -> Texts | None:
    for folder in folders:
        if (path := texts_path(folder, name)).is_file():
            texts = read_stored(path, kind, checked=True)
            if not texts.fits(seeds, examples):  # An old file has no checksum.
                raise _damaged(path, "it does not fit the leaderboard")
            return texts
    return None


def write_checked(path: Path, stored: Mapping[str, object]) -> None:
    """Its last key is a checksum of the bytes before it, which needs no parsing to verify."""
    body = json.dumps({"format": _CHECKED_FORMAT, **stored}).removesuffix("}")
    write_text(path, f'{body}{_CHECKSUM}{_checksum(path.name, body.encode())}"}}\n')


def _is_intact(name: str, content: bytes) -> bool:
    body, _, rest = content.rpartition(_CHECKSUM.encode())
    return rest.rstrip() == f'{_checksum(name, body)}"}}'.encode()


def _checksum(name: str, body: bytes) -> str:
    """It covers the file's name, so that one file cannot pass for another."""
    return hashlib.sha256(name.encode() + body).hexdigest()


def read_stored(path: Path, kind: type[Stored], *, checked: bool = False) -> Stored:
    from pydantic import TypeAdapter, ValidationError

    try:
        if not isinstance(stored := json.loads(content := path.read_bytes()), dict):
            raise _damaged(path, "it is not a JSON object")
        check_format(path, stored["format"], _CHECKED_FORMAT if checked else FORMAT)
        if checked and not (lacks_checksum(stored) or _is_intact(path.name, content)):
            raise _damaged(path, "its checksum is wrong")
        stored = {key: value for key, value in stored.items() if key not in ("format", "checksum")}
        return TypeAdapter(kind).validate_python(stored)
    except OSError as error:
        raise HarnessError(
            f"Cannot read {path} ({error.strerror}). "
            f"Give a {BOARD}, or the --out folder of a `harness compare`."
        ) from error
    except ValidationError as error:
        first = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise _damaged(path, summarise(error)) from error


def _damaged(path: Path, cause: str) -> HarnessError:
    is_text = path.name in (EXAMPLES, REQUESTS) or path.parent.name == TEXTS
    fault = "is damaged" if is_text else "is damaged, or is not a leaderboard"
    return HarnessError(f"{path} {fault} ({cause}). `harness compare` writes it again.")
