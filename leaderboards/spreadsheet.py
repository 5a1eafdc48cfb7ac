"""The leaderboard as CSV."""

import csv
import io
import json
from collections.abc import Iterable, Sequence

from harness import Leaderboard

from .escaping import printable

_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
"""What a formula begins with. Spreadsheets in East Asian locales also take the wide forms."""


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
    writer.writerows(map(_as_text, line) for line in (header, *lines))
    return text.getvalue()


def _as_text(value: object) -> object:
    value = printable(value)  # The csv module would not quote a bare carriage return.
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    risky = isinstance(value, str) and value.lstrip().startswith(_FORMULA)
    return f"'{value}" if risky else value
