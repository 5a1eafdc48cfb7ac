"""The table of differences, and what the controls show."""

from collections.abc import Iterator, Mapping

from harness import Cell, Difference, Leaderboard

from .grid import DASH, Entry, Grid, Row, number, words

_CAPTION = (
    "Differences in points, by a Multi-Bootstrap over seeds and examples. p is two-sided and "
    "Holm-corrected across this table. Detectable is the smallest true difference that the test "
    "would find with 80% power."
)
_REFERENCES = {"baseline": "baseline", "random": "random control", "empty": "empty control"}


def tests(board: Leaderboard, task: str) -> Iterator[tuple[Cell, str, Difference]]:
    for cell in board.cells:
        for kind, difference in cell.differences.items() if cell.task == task else ():
            yield cell, _REFERENCES.get(kind, kind), difference


def difference_grid(board: Leaderboard) -> Grid | None:
    blocks = [
        [
            [*words(column.title, board.name(cell), against), *difference_entries(difference)]
            for cell, against, difference in tests(board, task)
        ]
        for task, column in board.tasks.items()
    ]
    if not any(blocks):
        return None
    header = (
        "Task",
        "Method",
        "Against",
        "Difference",
        "95% interval",
        "p",
        "Detectable",
        "Verdict",
    )
    paired = any(len(column.metrics) > 1 for column in board.tasks.values())
    return Grid(
        title="Is it real?",
        caption=_CAPTION + (" A task with two metrics is tested on their mean." if paired else ""),
        header=words(*header),
        blocks=list(filter(None, blocks)),
        labels=3,
        grouped=True,
    )


def difference_entries(difference: Difference) -> Row:
    value = number(100 * difference.value, "{:+.2f}")
    low, high, p = difference.low, difference.high, difference.p_holm
    if low is None or high is None or p is None:
        return [value, DASH, DASH, DASH, Entry("none: one seed")]
    return [
        value,
        Entry(f"{100 * low:+.2f} to {100 * high:+.2f}", value=low),
        number(p, "{:.3f}" if p >= 0.001 else "<0.001"),
        number(difference.detectable and 100 * difference.detectable, "{:.1f}"),
        Entry(str(difference.verdict)),
    ]


def findings(board: Leaderboard) -> list[str]:
    """For each cell with controls, whether its knowledge is what made a difference."""
    return [
        f"{board.name(cell)} on {board.tasks[cell.task].title}: {_finding(verdicts)}"
        for cell in board.cells
        if (verdicts := {k: d.verdict for k, d in cell.differences.items() if k != "baseline"})
    ]


def _finding(verdicts: Mapping[str, str | None]) -> str:
    def controls(verdict: str | None) -> str:
        kinds = [kind for kind, own in verdicts.items() if own == verdict]
        return f"its {' and '.join(kinds)} control{'s' if len(kinds) > 1 else ''}"

    phrases = {
        "better": "did better than",
        "worse": "did worse than",
        "inconclusive": "could not be told from",
        None: "needs more than one seed to be tested against",
    }
    found = [f"{phrase} {controls(v)}" for v, phrase in phrases.items() if v in verdicts.values()]
    return f"the matched knowledge {', and '.join(found)}."
