"""The full report as plain text, and as Markdown."""

import re
import textwrap
from collections.abc import Callable, Iterable

from harness import Change, Leaderboard

from .answer import train_or_retrieve
from .appendix import appendix
from .findings import findings
from .grid import Grid
from .names import with_short_names
from .notes import Notes
from .table import score_grid
from .verdicts import difference_grid

WIDTH = 100
_QUOTED = 250
"""The most characters of one text."""


def full(board: Leaderboard, *, with_appendix: bool = False) -> str:
    def listed(lines: Iterable[str]) -> str:
        return "\n".join(wrap(f"- {line}", "  ") for line in lines)

    return _report(board, terminal_grid, listed, with_appendix, _answers(board))


def _answers(board: Leaderboard) -> str:
    """A few that each method changed. Markdown gets published, so it quotes no data."""
    lines = []
    for cell in board.cells:
        if (
            cell.shape == "generation"
            and not cell.control
            and (found := board.changes.get(cell.key))
        ):
            lines.append(
                f"{board.name(cell)} on {board.tasks[cell.task].title} fixed {found.fixed} of the "
                f"baseline's answers, and broke {found.broken}."
            )
            for change in (*found.clearest_fixed[:2], *found.clearest_broken[:1]):
                lines += ["", *quoted_change(change)]
            lines.append("")
    return "\n".join(lines).rstrip()


def quoted_change(change: Change, most: int = _QUOTED) -> list[str]:
    parts = [("Question", change.text), ("Right", change.gold)]
    parts += [("Before", change.before[0]), ("After", change.after[0])]
    parts += [("Given", text) for text in change.retrieved]
    return [_labelled(label, text, most) for label, text in parts]


def _labelled(label: str, text: str, most: int) -> str:
    text = " ".join(text.split())
    text = f"{text[:most]}..." if len(text) > most else text
    return wrap(f"  {label:9}{text or '(empty)'}", " " * 11)


def markdown(board: Leaderboard, *, with_appendix: bool = False) -> str:
    board, spelt_out = with_short_names(board)
    return _report(board, markdown_grid, markdown_list, with_appendix, names=spelt_out)


def _report(
    board: Leaderboard,
    show: Callable[[Grid], str],
    listed: Callable[[Iterable[str]], str],
    with_appendix: bool,
    answers: str = "",
    names: Iterable[str] = (),
) -> str:
    notes, differences = Notes(board), difference_grid(board)
    parts = [
        listed(f"{lead}: {' '.join(own)}" for lead, own in train_or_retrieve(board)),
        show(score_grid(board, notes)),
        listed([*names, *notes.warnings]),
        show(differences) if differences else "",
        answers,
        listed([*findings(board), *notes.others]),
        *(map(show, appendix(board)) if with_appendix else ()),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def terminal_grid(grid: Grid) -> str:
    return f"{wrap(grid.caption)}\n\n{tabulated(grid)}"


def tabulated(grid: Grid) -> str:
    # A blank line parts one block from the next.
    rows = [row for block in grid.blocks for row in ([""] * len(grid.header), *block)][1:]
    rule = [
        "-" * max(len(str(e)) for e in column) for column in zip(grid.header, *rows, strict=True)
    ]
    # The headings go in as a row, since tabulate would widen every column that has one.
    return _tabulate(grid, (), [grid.header, rule, *rows], "plain", str)


def markdown_grid(grid: Grid) -> str:
    rows = [row for block in grid.blocks for row in block]
    return f"{_escape(grid.caption)}\n\n{_tabulate(grid, grid.header, rows, 'pipe', _escape)}"


def markdown_list(lines: Iterable[str]) -> str:
    # At the start of an item, these would open a heading or another list.
    opening = re.compile(r"^(\d*)([#+.)-])")
    return "\n".join("- " + opening.sub(r"\1\\\2", _escape(line)) for line in lines)


def wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def _tabulate(
    grid: Grid,
    header: Iterable[object],
    rows: Iterable[Iterable[object]],
    style: str,
    escape: Callable[[str], str],
) -> str:
    from tabulate import tabulate

    headings, *lines = ([escape(str(entry)) for entry in row] for row in (header, *rows))
    alignment = ["left"] * grid.labels + ["right"] * (len(grid.header) - grid.labels)
    # Parsed as a number, "59.50" would lose its last digit.
    return tabulate(
        lines, headings, style, disable_numparse=True, colalign=alignment if lines else None
    )


def _escape(text: str) -> str:
    # An underscore inside a word is plain text already.
    return re.sub(r"([\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))
