"""The table of differences."""

from collections.abc import Iterator

from harness import Cell, Difference, Leaderboard

from .grid import DASH, Entry, Grid, Row, number, words

_CAPTION = (
    "Differences in points, by a Multi-Bootstrap over seeds and examples. p is two-sided and "
    "Holm-corrected across this table. Detectable is the smallest true difference that the test "
    "would find with 80% power."
)
_REFERENCES = {
    "baseline": "baseline",
    "random": "random control",
    "empty": "empty control",
    "gold": "gold facts",
}


def comparisons(
    board: Leaderboard, task: str, group: str | None = None
) -> Iterator[tuple[Cell, str, Difference]]:
    for cell in board.cells:
        differences = cell.group_differences.get(group, {}) if group else cell.differences
        for kind, difference in differences.items() if cell.task == task else ():
            yield cell, _REFERENCES.get(kind, kind), difference


def difference_grid(board: Leaderboard) -> Grid | None:
    blocks = [
        [
            [
                *words(
                    f"{column.title}: {group}" if group else column.title, board.name(cell), against
                ),
                *difference_entries(difference),
            ]
            for cell, against, difference in comparisons(board, task, group)
        ]
        for task, column in board.tasks.items()
        for group in (None, *sorted(set(filter(None, column.groups or ()))))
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
    caption = _CAPTION + (" A task with two metrics is tested on their mean." if paired else "")
    if any(cell.group_differences for cell in board.cells):
        caption += " The tests on groups of examples are corrected as a family of their own."
    return Grid(
        title="Is it real?",
        caption=caption,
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
