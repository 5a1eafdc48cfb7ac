"""The leaderboard as CSV."""

import csv
import io
import json
from collections.abc import Iterable, Sequence

from harness import Leaderboard


def spreadsheet(board: Leaderboard) -> str:
    """A line per cell and metric, in fractions as in the JSON."""
    lines = board.records()
    return _csv(list(lines[0]), (line.values() for line in lines))


def predictions(board: Leaderboard) -> str:
    """A line per row, task, seed and example. A list is written as JSON."""
    frame = board.predictions()
    values = frame.astype(object).where(frame.notna(), None)
    return _csv(list(frame), values.itertuples(index=False))


def _csv(header: Sequence[str], lines: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(_as_text, line) for line in lines)
    return text.getvalue()


def _as_text(value: object) -> object:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    # A spreadsheet would run text that begins like a formula.
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value
