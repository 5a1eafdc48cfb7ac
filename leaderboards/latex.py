"""Tables to paste into a paper. They need the booktabs package alone."""

from collections.abc import Iterator, Sequence

from harness import Leaderboard

from .appendix import appendix
from .findings import findings
from .grid import Entry, Grid, Row
from .notes import Notes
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
    }
)


def latex(board: Leaderboard, *, with_appendix: bool = False) -> str:
    notes, differences = Notes(board), difference_grid(board)
    tables = [
        *_tables(score_grid(board, notes, costs=False), notes.warnings),
        *(_tables(differences, findings(board)) if differences else ()),
        *_tables(cost_grid(board)),
        *(table for grid in (appendix(board) if with_appendix else ()) for table in _tables(grid)),
    ]
    items = "".join(f"\\item {_escape(note)}\n" for note in notes.others)
    listed = f"{{\\footnotesize\\begin{{itemize}}\n{items}\\end{{itemize}}}}\n"
    return "\n".join(["% Needs \\usepackage{booktabs}.", *tables, listed])


def _tables(grid: Grid, notes: Sequence[str] = ()) -> Iterator[str]:
    """One, or several where it would not fit on a page."""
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
            f"\\caption{{{'Continued.' if start else _escape(grid.caption)}}}\n"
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
    if all(entry.best):
        return f"\\textbf{{{'/'.join(means)}}}"
    pairs = zip(means, entry.best, strict=True)
    return "/".join(f"\\textbf{{{mean}}}" if best else mean for mean, best in pairs)


def _spreads(entry: Entry) -> str:
    spreads = ["--" if score.sd is None else f"{100 * score.sd:.2f}" for score in entry.scores]
    return f"{{\\tiny$\\pm${'/'.join(spreads)}}}" if set(spreads) - {"--"} else ""


def _marks(entry: Entry) -> str:
    return f"\\textsuperscript{{{_escape(entry.marks)}}}" if entry.marks else ""


def _escape(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES)
