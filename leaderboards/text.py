"""The table for a terminal, and as Markdown."""

import re
import textwrap

from harness import Leaderboard

from .table import Table, lay_out


def terminal(board: Leaderboard) -> str:
    table = lay_out(board)
    # A blank line parts one model's rows from the next one's.
    rows = [row for block in table.blocks for row in ([""] * len(table.header), *block)][1:]
    notes = [
        textwrap.fill(f"- {note}", 100, subsequent_indent="  ", break_on_hyphens=False)
        for note in table.notes
    ]
    return "\n".join(
        [table.caption, "", _grid(table, [table.header, *rows], "simple"), "", *notes, ""]
    )


def markdown(board: Leaderboard) -> str:
    table = lay_out(board)
    lines = [table.header, *(row for block in table.blocks for row in block)]
    grid = _grid(table, [list(map(_escape, line)) for line in lines], "pipe")
    notes = [f"- {_escape(note)}" for note in table.notes]
    return "\n".join([_escape(table.caption), "", grid, "", *notes, ""])


def _grid(table: Table, lines: list[list[str]], style: str) -> str:
    from tabulate import tabulate

    header, *rows = lines
    alignment = ["left"] * table.labels + ["right"] * (len(header) - table.labels)
    # Parsed as a number, "59.50" would lose its last digit.
    return tabulate(rows, header, style, disable_numparse=True, colalign=alignment)


def _escape(text: str) -> str:
    # An underscore inside a word is plain text already.
    return re.sub(r"([\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))
