"""Makes a cell from stored runs alone, where no leaderboard of them is left.

The first release kept only a folder's last leaderboard, and a killed command writes none.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._contracts.errors import Caveat
from .._contracts.hashing import digest
from .._contracts.metrics import best_of
from .._contracts.results import Cell, TaskColumn
from .gathering import mean_stages
from .protocol import REBUILT
from .scores import group_members, score_subset
from .selection import validation_score
from .store import Result, costs_by_seed

_CAVEAT = Caveat(
    "rebuilt from stored runs, which do not have the notes and warnings about the data. To get "
    "those, run the comparison again, which reuses the runs.",
    "rebuilt",
)


def rebuild_cell(runs: Sequence[Result], knowledge: str | None) -> Cell:
    """From the runs of one search, and the name of their knowledge if another cell has it.

    A run has no gold labels, so the cell has no scores yet.
    """
    points: dict[str, list[Result]] = {}
    for run in sorted(runs, key=lambda run: (*_point(run).values(), run.seed)):
        points.setdefault(digest(run.identity), []).append(run)
    grid = list(points.values())
    validation = [validation_score(point) for point in grid]
    results = grid[best := best_of(validation)]
    caveats = _caveats(results[0], is_tied=validation.count(validation[best]) > 1)
    first, identity = results[0], results[0].identity
    method, _, model = first.row.rpartition(" @ ")
    injector, retriever = (re.split("[ :]", part)[0] for part in method.partition(" + ")[::2])
    is_even = len({tuple(run.seed for run in point) for point in grid}) == 1
    settings = {**identity["schedule"], "batches": "shared" if identity["grouping"] else "random"}
    settings |= {"query": identity["query"]} if "query" in identity else {}
    settings |= {"folds": identity["fold"][1]} if "fold" in identity else {}
    settings |= {"deterministic": True} if first.deterministic else {}
    sources = identity["knowledge"]
    return Cell(
        row=first.row,
        method=method,
        model=model,
        injector=injector,
        options=identity["injector"]["options"],
        retriever=retriever or None,
        retriever_options=identity["retriever"]["options"] if identity["retriever"] else {},
        knowledge=knowledge or "+".join(source[:8] for source in sources) or None,
        digests={f"Knowledge {source[:8]}": source for source in sources},
        control=identity["control"],
        task=first.task,
        shape=identity["shape"],
        trained_on=first.task,
        training=digest({key: value for key, value in identity.items() if key != "scored"}),
        settings=settings | {REBUILT: True},
        status="complete" if is_even else "incomplete",
        reason=None if is_even else "Some points of its grid have fewer seeds than others.",
        examples=len(first.predictions),
        seeds=[result.seed for result in results],
        metrics={},
        groups={},
        cost=costs_by_seed(results),
        stages=mean_stages(results),
        runs=[result.fingerprint for result in results],
        predictions=[result.predictions for result in results],
        normalised_predictions=[p for r in results if (p := r.normalised_predictions)],
        notes=[],
        method_notes=list(map(str, caveats)),
        caveats=caveats,
        selection={"grid": list(map(_describe, grid))} if identity["selecting"] else {},
    )


def with_scores(cell: Cell, column: TaskColumn) -> Cell:
    """On the column's groups, and on all its examples unless the cell has those scores."""

    def scores(members: Sequence[int]) -> Any:
        return score_subset(column, cell.predictions, members, cell.normalised_predictions)

    groups = {group: scores(members) for group, members in group_members(column).items()}
    return replace(cell, metrics=cell.metrics or scores(range(len(column.gold))), groups=groups)


def _caveats(result: Result, *, is_tied: bool) -> list[Caveat]:
    caveats, selecting = [_CAVEAT, *result.caveats], result.identity["selecting"]
    if selecting and selecting[0] == result.identity["scored"]:
        text = "the epoch was chosen on the scored examples, so the score is optimistic."
        caveats.append(Caveat(text, "selection"))
    if is_tied:
        text = "points of its grid tie in validation, and the comparison may have chosen another."
        caveats.append(Caveat(text, "selection"))
    return caveats


def _point(run: Result) -> dict[str, Any]:
    return {name: run.identity["schedule"][name] for name in ("learning_rate", "batch_size")}


def _describe(point: Sequence[Result]) -> dict[str, Any]:
    return _point(point[0]) | {
        "score": validation_score(point),
        "runs": len(point),
        "train_seconds": round(sum(run.cost["train_seconds"] for run in point), 3),
    }
