"""The report as one HTML page that needs nothing else."""

from pathlib import Path

from harness import Cell, Leaderboard

from .appendix import appendix
from .findings import findings
from .names import with_short_names
from .notes import BOLD, Notes, arrows
from .summary import answer
from .table import cost_grid, score_grid
from .verdicts import difference_grid


def html(board: Leaderboard, *, with_appendix: bool = False) -> str:
    from jinja2 import Environment, StrictUndefined

    from . import plots

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    template = environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    board, spelt_out = with_short_names(board)
    notes = Notes(board)
    page = template.render(
        tasks=", ".join(column.title for column in board.tasks.values()),
        summary=answer(board),
        gains=list(plots.gain_against_price(board)),
        scores=score_grid(board, notes, costs=False),
        marks=" ".join([BOLD, *arrows(board), *spelt_out]),
        costs=cost_grid(board),
        notes=notes,
        differences=difference_grid(board),
        findings=findings(board),
        forest=list(plots.forest(board)),
        scorecards=list(plots.learnt_against_lost(board)),
        losses=list(plots.loss_curves(board)),
        changes=[
            (_changes_title(board, cell), board.changes[cell.key])
            for cell in board.cells
            if cell.key in board.changes and "baseline" in cell.differences
        ],
        appendix=appendix(board) if with_appendix else [],
    )
    # In ASCII, so that it survives a redirection in any terminal's encoding.
    return page.encode("ascii", "xmlcharrefreplace").decode()


def _changes_title(board: Leaderboard, cell: Cell) -> str:
    title, changed = (
        f"{board.name(cell)} on {board.tasks[cell.task].title}",
        board.changes[cell.key],
    )
    # A regression has no right answers to count.
    counts = (
        "" if cell.shape == "regression" else f": {changed.fixed} fixed, {changed.broken} broken"
    )
    return title + counts
