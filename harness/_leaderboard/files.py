"""leaderboard.json, which holds no text, and examples.json beside it, which does."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

from .._errors import HarnessError, check_format, summarise
from .board import Cell, Changes, Leaderboard, Score, TaskColumn
from .metrics import METRICS

FORMAT = 1
BOARD, EXAMPLES = "leaderboard.json", "examples.json"

Stored = TypeVar("Stored")


def board_json(board: Leaderboard) -> str:
    fields = asdict(replace(board, changes={}))
    del fields["changes"]
    text = json.dumps({"format": FORMAT, **fields}, indent=1, allow_nan=False)
    # A list of numbers or single words takes one line. No JSON string holds a line break.
    short = re.compile(r'\[(?:\n *[-+.\w"]+,?)+\n *\]')
    return short.sub(lambda match: "".join(match[0].split()), text) + "\n"


def examples_json(board: Leaderboard) -> str:
    changes = {key: asdict(own) for key, own in board.changes.items()}
    return json.dumps({"format": FORMAT, "changes": changes}, indent=1) + "\n"


def read_board(path: Path) -> Leaderboard:
    file = path / BOARD if path.is_dir() else path
    board = _read(file, Leaderboard)
    keys = [(cell.row, cell.task) for cell in board.cells]
    if not keys or len(set(keys)) < len(keys) or {task for _, task in keys} - board.tasks.keys():
        raise _damaged(file, "it has no cell, one twice, or one of a task that it does not list")
    for name, column in board.tasks.items():
        lengths = {len(own) for own in (column.gold, column.groups, column.clusters) if own}
        if len(lengths) != 1 or not column.metrics or set(column.metrics) - METRICS.keys():
            raise _damaged(file, f"the labels or metrics of {name} are not valid")
    if path.is_dir() and (path / EXAMPLES).is_file():
        stored = _read(path / EXAMPLES, dict[str, Mapping[str, Changes]])
        return replace(board, changes=stored.get("changes", {}))
    return board


def _read(path: Path, kind: type[Stored]) -> Stored:
    from pydantic import TypeAdapter, ValidationError

    try:
        stored: dict[str, Any] = json.loads(path.read_bytes())
        check_format(path, stored.pop("format"), FORMAT)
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
    return HarnessError(
        f"{path} is damaged, or is no leaderboard ({cause}). `harness compare` writes it again."
    )


def fault(cell: Cell, column: TaskColumn) -> str | None:
    """How a cell read from a file contradicts itself, if it does."""
    import numpy as np

    from .resampled import RESAMPLED

    if len(cell.seeds) != len(cell.predictions) or set(cell.metrics) != set(column.metrics):
        return "it lacks a seed's predictions, or a metric"
    if cell.status == "complete" and not cell.seeds:
        return "it has no seed"
    if any(len(predicted) != len(column.gold) for predicted in cell.predictions):
        return "it lacks predictions for some examples"
    numbers = [x for score in cell.metrics.values() for x in (score.mean, score.sd, *score.scores)]
    numbers += [x for predicted in cell.predictions for x in predicted]
    if not all(math.isfinite(x) for x in numbers if x is not None):
        return "a score or a prediction is NaN"
    gold, once = np.array(column.gold, float), np.ones((1, len(column.gold)))
    for name, score in cell.metrics.items():
        again = [RESAMPLED[name](gold, np.array(own, float), once)[0] for own in cell.predictions]
        expected = Score.over([None if np.isnan(x) else float(x) for x in again])
        ours, theirs = (np.array([s.mean, *s.scores], float) for s in (expected, score))
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, atol=1e-6, equal_nan=True):
            return f"its {name} does not follow from its predictions"
    return None
