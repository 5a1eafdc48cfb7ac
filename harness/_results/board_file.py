"""leaderboard.json, which holds no text, and examples.json beside it, which does."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TypeVar

from .._contracts.errors import HarnessError, check_format, summarise
from .._contracts.results import Board, Changes, LeaderboardData

FORMAT, _CHECKED = 1, 2
"""The formats of leaderboard.json, and of the files of text. Those have no checksum in format 1."""
_CHECKSUM = ', "checksum": "'
BOARD, EXAMPLES, TEXTS = "leaderboard.json", "examples.json", "texts"

Stored = TypeVar("Stored")


def board_json(board: LeaderboardData) -> str:
    fields = asdict(replace(board, changes={}))
    del fields["changes"], fields["folders"]
    text = json.dumps({"format": FORMAT, **fields}, indent=1, allow_nan=False)
    # A list of numbers or single words takes one line. No JSON string holds a line break.
    short = re.compile(r'\[(?:\n *[-+.\w"]+,?)+\n *\]')
    return short.sub(lambda match: "".join(match[0].split()), text) + "\n"


def examples_json(changes: Mapping[str, Changes]) -> str:
    stored = {key: asdict(changed) for key, changed in changes.items()}
    return checked_json(EXAMPLES, {"changes": stored})


def checked_json(name: str, stored: Mapping[str, object]) -> str:
    """Its last key is a checksum of the bytes before it, which needs no parsing to verify."""
    body = json.dumps({"format": _CHECKED, **stored}).removesuffix("}")
    return f'{body}{_CHECKSUM}{_checksum(name, body.encode())}"}}\n'


def is_intact(name: str, content: bytes) -> bool:
    body, _, rest = content.rpartition(_CHECKSUM.encode())
    return rest.rstrip() == f'{_checksum(name, body)}"}}'.encode()


def _checksum(name: str, body: bytes) -> str:
    """It covers the file's name, so that one file cannot pass for another."""
    return hashlib.sha256(name.encode() + body).hexdigest()


def read_changes(folder: Path) -> Mapping[str, Changes]:
    """Those of all the folder's leaderboards."""
    if not (folder / EXAMPLES).is_file():
        return {}
    stored = read_stored(folder / EXAMPLES, dict[str, Mapping[str, Changes]], is_text=True)
    return stored.get("changes", {})


def read_board(path: Path, kind: type[Board]) -> Board:
    file = path / BOARD if path.is_dir() else path
    board = replace(read_stored(file, kind), folders=())
    keys = [(cell.row, cell.task) for cell in board.cells]
    if not keys or len(set(keys)) < len(keys) or {task for _, task in keys} - board.tasks.keys():
        raise damaged(file, "it has no cell, one twice, or one of a task that it does not list")
    for name, column in board.tasks.items():
        per_example = (column.gold, column.groups, column.clusters, column.folds)
        lengths = {len(values) for values in per_example if values}
        if len(lengths) != 1 or not column.metrics:
            raise damaged(file, f"the labels or metrics of {name} are not valid")
    return in_folder(board, path, read_changes(path)) if path.is_dir() else board


def in_folder(board: Board, folder: Path, changes: Mapping[str, Changes]) -> Board:
    own = {cell.key: changes[cell.key] for cell in board.cells if cell.key in changes}
    return replace(board, changes=own, folders=[folder.resolve()])


def read_stored(path: Path, kind: type[Stored], *, is_text: bool = False) -> Stored:
    from pydantic import TypeAdapter, ValidationError

    try:
        if not isinstance(stored := json.loads(content := path.read_bytes()), dict):
            raise damaged(path, "it is not a JSON object")
        check_format(path, version := stored.pop("format"), _CHECKED if is_text else FORMAT)
        checksum = stored.pop("checksum", None)
        if (checksum or version == _CHECKED) and not is_intact(path.name, content):
            raise damaged(path, "its checksum is wrong")
        return TypeAdapter(kind).validate_python(stored)
    except OSError as error:
        raise HarnessError(
            f"Cannot read {path} ({error.strerror}). "
            f"Give a {BOARD}, or the --out folder of a `harness compare`."
        ) from error
    except ValidationError as error:
        first = error.errors()[0]
        raise damaged(path, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise damaged(path, summarise(error)) from error


def damaged(path: Path, cause: str) -> HarnessError:
    is_text = path.name == EXAMPLES or path.parent.name == TEXTS
    fault = "is damaged" if is_text else "is damaged, or is not a leaderboard"
    return HarnessError(f"{path} {fault} ({cause}). `harness compare` writes it again.")
