"""The answer in a few sentences: what helped, what did not, what is undecided, and the cost."""

import math
from collections.abc import Iterator, Sequence

from harness import Cell, Difference, Leaderboard

from .answer import train_or_retrieve
from .findings import forgotten
from .grid import runs_on_gpu, seconds
from .table import by_model, is_compared

_ONE_POINT = 0.01
_NAMED_IN_FULL = 4

Found = Sequence[tuple[Cell, Difference]]


def summary(board: Leaderboard) -> list[tuple[str, str]]:
    """Sentences, each with a few words to lead it. A control is mentioned only as evidence."""
    tested = _against(board, "baseline")
    helped, hurt, level, untested = (
        [(cell, difference) for cell, difference in tested if difference.verdict == verdict]
        for verdict in ("better", "worse", "inconclusive", None)
    )
    ruled_out = [(c, d) for c, d in level if d.high is not None and d.high < _ONE_POINT]
    undecided = [(c, d) for c, d in level if d.high is None or d.high >= _ONE_POINT]
    sentences = {
        "What helped": [*_helped(board, helped)] if helped or hurt or level else [],
        "What did not": [*_did_not(board, hurt, ruled_out), *_worse_groups(board, tested)],
        "What is undecided": [*_undecided(board, undecided, untested), *_unfinished(board)],
        f"Against {board.rival}": [*_against_rival(board)],
        "What it forgot": [*forgotten(board)],
        "What it cost": [*_cost(board)],
    }
    return [(lead, " ".join(parts)) for lead, parts in sentences.items() if parts]


def answer(board: Leaderboard, most: float = math.inf) -> list[tuple[str, str]]:
    """Train or retrieve, if the table can say so in `most` paragraphs. Or else the summary."""
    found = list(train_or_retrieve(board))
    if not 0 < len(found) <= most:
        return summary(board)
    also = {
        "What is worse": [*_worse_groups(board, _against(board, "baseline"))],
        "What is undecided": [*_unfinished(board)],
    }
    return [(lead, " ".join(parts)) for lead, parts in (*found, *also.items()) if parts]


def _against(board: Leaderboard, kind: str) -> Found:
    return [
        (c, c.differences[kind])
        for c in board.cells
        if kind in c.differences and is_compared(board, c)
    ]


def _helped(board: Leaderboard, found: Found) -> Iterator[str]:
    if not found:
        yield "No method was shown to beat the baseline."
        return
    yield f"The baseline was beaten, in points, by {_listed(board, found)}."
    doubtful = [
        (cell, difference)
        for cell, difference in found
        if any(
            d.verdict != "better" for k, d in cell.differences.items() if k in ("random", "empty")
        )
    ]
    if doubtful:
        yield (
            f"The gain of {_listed(board, doubtful, points=False)} may not come from the "
            "knowledge, since a control without useful knowledge was not shown to do worse."
        )


def _did_not(board: Leaderboard, hurt: Found, ruled_out: Found) -> Iterator[str]:
    if hurt:
        yield f"The baseline did better than {_listed(board, hurt)}."
    if ruled_out:
        yield f"The 95% interval rules out a gain of one point for {_listed(board, ruled_out)}."


def _worse_groups(board: Leaderboard, tested: Found) -> Iterator[str]:
    groups: dict[str, list[tuple[Cell, Difference]]] = {}
    for cell, overall in tested:
        for group, differences in cell.group_differences.items():
            found = differences.get("baseline")
            if found and found.verdict == "worse" and overall.verdict != "worse":
                groups.setdefault(group, []).append((cell, found))
    for group, worse in groups.items():
        yield f"On the group “{group}”, the baseline did better than {_listed(board, worse)}."


def _undecided(board: Leaderboard, undecided: Found, untested: Found) -> Iterator[str]:
    if len(undecided) > _NAMED_IN_FULL:
        values = [difference.value for _, difference in undecided]
        rows = _and(list(dict.fromkeys(board.name(cell) for cell, _ in undecided)))
        yield (
            f"In {len(values)} comparisons, the test could not tell the baseline from {rows}. The "
            f"differences run from {_points(min(values))} to {_points(max(values))} points."
        )
    elif undecided:
        yield f"The test could not tell the baseline from {_listed(board, undecided)}."
    if sizes := sorted(100 * d.detectable for _, d in undecided if d.detectable):
        span = " to ".join(dict.fromkeys(f"{size:.1f}" for size in (sizes[0], sizes[-1])))
        yield f"The test can detect differences of {span} points, so a smaller one may be real."
    if untested:
        yield f"One seed gives no verdict on {_listed(board, untested)}."


def _unfinished(board: Leaderboard) -> Iterator[str]:
    if count := sum(cell.status in ("failed", "incomplete") for cell in board.cells):
        yield f"{count} of the table's {len(board.cells)} cells failed or did not finish."


def _against_rival(board: Leaderboard) -> Iterator[str]:
    phrases = {
        "better": "It was beaten by",
        "worse": "It did better than",
        "inconclusive": "It could not be told from",
        None: "One seed gives no verdict on",
    }
    for verdict, phrase in phrases.items():
        if found := [(c, d) for c, d in _against(board, "rival") if d.verdict == verdict]:
            yield f"{phrase} {_listed(board, found)}."


def _cost(board: Leaderboard) -> Iterator[str]:
    for methods in by_model(board).values():
        # Only rows with every task, or the times would not be for the same work.
        times = {
            board.name(cells[0]): sum(seconds(cells))
            for cells in (list(row.values()) for row in methods.values())
            if len(cells) == len(board.tasks)
            and all(cell.status == "complete" and is_compared(board, cell) for cell in cells)
        }
        if any(round(time) for time in times.values()):
            each = [f"{time:,.0f} s for {name}" for name, time in times.items()]
            shared = ", on a GPU that runs shared" * (runs_on_gpu(board.cells) > 1)
            yield f"Training one seed, with any pretraining, took {_and(each)}{shared}."


def _listed(board: Leaderboard, found: Found, *, points: bool = True) -> str:
    rows: dict[str, list[str]] = {}
    for cell, difference in found:
        size = _points(difference.value) if points else ""
        task = f"on {board.tasks[cell.task].title}" if len(board.tasks) > 1 else ""
        rows.setdefault(board.name(cell), []).append(f"{size} {task}".strip())
    return _and([f"{row} ({', '.join(each)})" if any(each) else row for row, each in rows.items()])


def _points(difference: float) -> str:
    return f"{100 * difference:+z.1f}".replace("-", "\N{MINUS SIGN}")


def _and(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
