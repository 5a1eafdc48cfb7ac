"""What the table shows, in sentences: what a row learnt and lost, and what its controls say."""

import math
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import NamedTuple

from harness import Cell, Difference, Leaderboard

from .table import forgetting

_PHRASES = {
    "better": "did better than",
    "worse": "did worse than",
    "inconclusive": "could not be told from",
    None: "needs more than one seed to be tested against",
}
_HIGH_RECALL = 0.9
_GROUPS = ("same", "reworded", "untouched")
_NOTICEABLE = 0.05


def findings(board: Leaderboard) -> list[str]:
    """Any scorecard, and for each cell with controls whether its knowledge made a difference."""
    about_controls = [
        f"{board.name(cell)} on {board.tasks[cell.task].title}: {finding}"
        for cell in board.cells
        if not cell.control
        for finding in _findings(cell, board)
    ]
    return [*summaries(board), *forgotten(board), *about_controls]


def _findings(cell: Cell, board: Leaderboard) -> Iterator[str]:
    useless = {k: d.verdict for k, d in cell.differences.items() if k in ("random", "empty")}
    if useless:
        yield _against_useless_knowledge(useless)
    if repeat := cell.differences.get("repeat"):
        yield f"the written texts {_PHRASES[repeat.verdict]} repeating the passages for as long."
    gold = next((other for other in board.cells if _is_gold_control(other, cell)), None)
    if gold and (shortfall := cell.differences.get("gold")):
        # The empty control is the fairer reference, since it has the injector's parameters.
        kind = "empty" if "empty" in gold.differences else "baseline"
        if gain := gold.differences.get(kind):
            reference = "its empty control" if kind == "empty" else "the baseline"
            yield _where_it_loses(cell, shortfall, gain, reference)


def _is_gold_control(other: Cell, cell: Cell) -> bool:
    shared = ("model", "task", "injector", "options")
    return other.control == "gold" and all(getattr(other, n) == getattr(cell, n) for n in shared)


def _against_useless_knowledge(verdicts: Mapping[str, str | None]) -> str:
    def controls(verdict: str | None) -> str:
        kinds = [kind for kind in verdicts if verdicts[kind] == verdict]
        return f"its {' and '.join(kinds)} control{'s' if len(kinds) > 1 else ''}"

    found = [f"{phrase} {controls(v)}" for v, phrase in _PHRASES.items() if v in verdicts.values()]
    return f"the matched knowledge {', and '.join(found)}."


def _where_it_loses(cell: Cell, shortfall: Difference, gain: Difference, reference: str) -> str:
    """`gain` is the gold row's over `reference`, and `shortfall` is this cell's against gold."""
    if gain.verdict is None or shortfall.verdict is None:
        return "it needs more than one seed to say whether the retriever or the injector limits it."
    with_gold = f"{100 * gain.value:+.1f} points against {reference}"
    if gain.verdict != "better":
        return (
            f"the injector was not shown to use the facts: even gold facts give {with_gold}, "
            "which is no significant gain."
        )
    uses = f"the injector can use the facts, since gold facts give {with_gold}."
    if shortfall.verdict != "worse":
        return f"{uses} Retrieved facts were not shown to do worse than those."
    return f"{uses} It loses {-100 * shortfall.value:.1f} points in retrieval: {_cause(cell)}."


def _cause(cell: Cell) -> str:
    if not cell.recall or cell.facts_in_source is None:
        return "what the retriever finds is worth less than the gold facts"
    recall = fmean(cell.recall)
    if recall >= _HIGH_RECALL:
        return (
            f"the retriever finds the facts (recall {recall:.0%}), but among others that distract"
        )
    if cell.facts_in_source < _HIGH_RECALL:
        return f"the source has only {cell.facts_in_source:.0%} of the facts (recall {recall:.0%})"
    return f"the retriever did not find {1 - recall:.0%} of the facts"


class Scorecard(NamedTuple):
    """A row's differences from the baseline."""

    cell: Cell
    same: Difference
    reworded: Difference
    untouched: Difference


def scorecards(board: Leaderboard, task: str) -> Iterator[Scorecard]:
    for cell in board.cells:
        found = [cell.group_differences.get(group, {}).get("baseline") for group in _GROUPS]
        if cell.task == task and all(found):
            yield Scorecard(cell, *filter(None, found))


def forgotten(board: Leaderboard) -> Iterator[str]:
    """What each row with a stage gained, beside what it forgot."""
    for cell in board.cells:
        gain, nats = cell.differences.get("baseline"), cell.forgetting
        if gain and nats is not None and nats >= _NOTICEABLE and not cell.control:
            yield (
                f"{board.name(cell)} on {board.tasks[cell.task].title}: {_points(gain)} points "
                f"against the baseline. The price is forgetting: its loss on general text changed "
                f"by {forgetting(cell)} nats per token, so its perplexity there is "
                f"{math.exp(nats):,.2f} times what it was."
            )


def _points(difference: Difference) -> str:
    return f"{100 * difference.value:+.1f} ({difference.verdict or 'one seed, so no verdict'})"


def summaries(board: Leaderboard) -> Iterator[str]:
    for task, column in board.tasks.items():
        for card in scorecards(board, task):
            if not card.cell.control:
                yield (
                    f"{board.name(card.cell)} on {column.title}, in points against the baseline: "
                    f"{_points(card.same)} on the new facts, {_points(card.reworded)} when they "
                    f"are reworded, and {_points(card.untouched)} on other facts."
                )
