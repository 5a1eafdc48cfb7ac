"""The table of differences."""

from collections.abc import Iterator

from harness import Cell, Difference, Leaderboard

from .grid import NO_VALUE, Entry, Grid, Row, number, words

_TEST = "a Multi-Bootstrap over seeds and examples"
_TEST_OF_FOLDS = "a t-test over seeds, examples and folds that allows for shared training data"
_REFERENCES = {
    "baseline": "baseline",
    "random": "random control",
    "empty": "empty control",
    "gold": "gold facts",
    "noisy": "noisy control",
    "repeat": "repeat control",
}


def comparisons(
    board: Leaderboard, task: str, group: str | None = None
) -> Iterator[tuple[Cell, str, Difference]]:
    for cell in board.cells:
        differences = cell.group_differences.get(group, {}) if group else cell.differences
        for kind, difference in differences.items() if cell.task == task else ():
            yield (
                cell,
                str(board.rival)
                if kind == "rival"
                else _REFERENCES.get(kind, kind.replace("part:", "its part ")),
                difference,
            )


def difference_grid(board: Leaderboard, *, advice: bool = True) -> Grid | None:
    """With `advice`, a last column says what each inconclusive test would need."""
    advice = advice and any(
        would_need(difference)
        for cell in board.cells
        for differences in (cell.differences, *cell.group_differences.values())
        for difference in differences.values()
    )
    blocks = [
        [
            [
                *words(
                    f"{column.title}: {group}" if group else column.title, board.name(cell), against
                ),
                *difference_entries(difference),
                *([Entry(would_need(difference) or NO_VALUE.text)] if advice else ()),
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
        *(["Would need"] if advice else ()),
    )
    return Grid(
        title="Is it real?",
        caption=_caption(board, advice=advice),
        header=words(*header),
        blocks=list(filter(None, blocks)),
        labels=3,
        grouped=True,
    )


def _caption(board: Leaderboard, *, advice: bool) -> str:
    tests = dict.fromkeys(_TEST_OF_FOLDS if task.folds else _TEST for task in board.tasks.values())
    caption = (
        f"Differences in points, by {' or '.join(tests)}. p is two-sided and Holm-corrected across "
        "this table. Detectable is the smallest true difference that the test would find with 80% "
        "power."
    )
    if any(len(column.metrics) > 1 for column in board.tasks.values()):
        caption += " A task with two metrics is tested on their mean."
    if any(cell.group_differences for cell in board.cells):
        caption += " The tests on groups of examples are corrected as a family of their own."
    if board.rival:
        caption += f" The tests against {board.rival} are corrected as a family of their own."
    if advice:
        caption += (
            " Would need estimates how many seeds or scored examples, in all, would detect the "
            "observed difference, or one point if that is more."
        )
    return caption


def would_need(difference: Difference) -> str:
    counts = {"seeds": difference.seeds_needed, "examples": difference.examples_needed}
    needed = [f"{count:,} {what}" for what, count in counts.items() if count]
    if difference.needs_both:
        return " and ".join(needed) or "far more of both"
    return " or ".join(needed)


def difference_entries(difference: Difference) -> Row:
    value = number(100 * difference.value, "{:+.2f}")
    low, high, p = difference.low, difference.high, difference.p_holm
    if low is None or high is None or p is None:
        return [value, NO_VALUE, NO_VALUE, NO_VALUE, Entry("none: one seed")]
    return [
        value,
        Entry(f"{100 * low:+.2f} to {100 * high:+.2f}", value=low),
        number(p, "{:.3f}" if p >= 0.001 else "<0.001"),
        number(difference.detectable and 100 * difference.detectable, "{:.1f}"),
        Entry(str(difference.verdict)),
    ]
