"""The leaderboard as CSV: a line per cell and metric, in fractions as in the JSON."""

import csv
import io

from harness import Leaderboard


def spreadsheet(board: Leaderboard) -> str:
    lines, text = board.records(), io.StringIO()
    writer = csv.DictWriter(text, list(lines[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _as_text(value) for name, value in line.items()} for line in lines)
    return text.getvalue()


def _as_text(value: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value
