"""Tables to paste into a paper. They need the booktabs package alone."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness import HarnessError, Leaderboard

from .appendix import appendix
from .findings import findings
from .grid import Entry, Grid, Row
from .names import with_short_names
from .notes import BOLD, Notes, arrows
from .table import cost_grid, score_grid
from .verdicts import difference_grid

_ROWS_PER_PAGE = 45
_MIDRULE = "\\midrule\n"
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    # In braces, or after a line break they would be read as its argument.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        "–": "--",
        "\N{MINUS SIGN}": "$-$",
    }
)


def latex(
    board: Leaderboard,
    *,
    with_appendix: bool = False,
    scores_only: bool = False,
    label: str | None = None,
    caption: str | None = None,
) -> str:
    """`caption` is LaTeX of the user's own, which goes before what the marks mean."""
    if not re.fullmatch(r"[\w:./+-]+", label := label or "tab:leaderboard", re.ASCII):
        raise HarnessError(f"--label {label} may have only letters, digits and _ : . / + -")
    board, spelt_out = with_short_names(board)
    notes = Notes(board)
    scores = score_grid(board, notes, costs=False)
    scores = replace(scores, caption=" ".join([scores.caption, BOLD, *arrows(board)]))
    parts = list(_tables(scores, label, [*spelt_out, *notes.warnings], caption))
    if not scores_only:
        if differences := difference_grid(board, advice=False):
            parts += _tables(differences, f"{label}-differences", findings(board))
        parts += _tables(cost_grid(board), f"{label}-cost")
    for grid in appendix(board) if with_appendix else ():
        parts += _tables(grid, f"{label}-{grid.title.lower()}")
    if not scores_only:
        items = "".join(f"\\item {_escape(note)}\n" for note in notes.others)
        parts.append(f"{{\\footnotesize\\begin{{itemize}}\n{items}\\end{{itemize}}}}\n")
    return "\n".join(["% Needs \\usepackage{booktabs}.", *parts])


def _tables(
    grid: Grid, label: str, notes: Sequence[str] = (), lead: str | None = None
) -> Iterator[str]:
    """One, or several where it would not fit on a page."""
    caption = " ".join(filter(None, [lead, _escape(grid.caption)]))
    # What a block's rows have in common becomes its heading, which saves a column's width.
    skip = int(grid.grouped)
    columns = "l" * (grid.labels - skip) + "c" * (len(grid.header) - grid.labels)
    lines = []
    for block in filter(None, grid.blocks):
        heading = (
            f"\\multicolumn{{{len(columns)}}}{{l}}{{\\emph{{{_escape(block[0][0].text)}}}}} \\\\\n"
        )
        first, *rest = (_lines(row[skip:]) for row in block)
        lines += [f"{_MIDRULE}{heading * skip}{first}", *rest]
    for start in range(0, len(lines), _ROWS_PER_PAGE):
        body = "".join(lines[start : start + _ROWS_PER_PAGE]).removeprefix(_MIDRULE)
        last = start + _ROWS_PER_PAGE >= len(lines)
        below = "".join(f"\\par {_escape(note)}\n" for note in notes if last)
        yield (
            "\\begin{table*}[tp]\n\\centering\\footnotesize\\setlength{\\tabcolsep}{4pt}\n"
            f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n"
            f"{_lines(grid.header[skip:])}{_MIDRULE}{body}"
            "\\bottomrule\n\\end{tabular}\n"
            + (
                "\\caption{Continued.}\n"
                if start
                else f"\\caption{{{caption}}}\n\\label{{{label}}}\n"
            )
            + (f"\\raggedright\\scriptsize\n{below}" if below else "")
            + "\\end{table*}\n"
        )


def _lines(row: Row) -> str:
    """The means, and their SDs in a line of small type beneath."""
    means = " & ".join(_means(entry) + _marks(entry) for entry in row) + " \\\\"
    spreads = list(map(_spreads, row))
    return f"{means}[-2pt]\n{' & '.join(spreads)} \\\\\n" if any(spreads) else f"{means}\n"


def _means(entry: Entry) -> str:
    if not entry.scores:
        return _escape(entry.text)
    means = ["undefined" if s.mean is None else f"{100 * s.mean:.2f}" for s in entry.scores]
    text = "/".join(map(_escape, means))
    return f"\\textbf{{{text}}}" if entry.best else text


def _spreads(entry: Entry) -> str:
    spreads = ["--" if score.sd is None else f"{100 * score.sd:.2f}" for score in entry.scores]
    return f"{{\\tiny$\\pm${'/'.join(spreads)}}}" if set(spreads) - {"--"} else ""


def _marks(entry: Entry) -> str:
    return f"\\textsuperscript{{{_escape(entry.marks)}}}" if entry.marks else ""


def _escape(text: str) -> str:
    text = re.sub(r"(?<![\w-])-(?=\d)", "\N{MINUS SIGN}", " ".join(text.split()))
    # Two hyphens, as in a flag, would be set as one dash.
    return "{}".join(part.translate(_ESCAPES) for part in re.split("(?<=-)(?=-)", text))
