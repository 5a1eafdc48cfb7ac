"""The leaderboard as flat records, for a data frame or a spreadsheet."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from .._contracts.results import Cell, Difference, Score, TaskColumn

_NAMES = ("model", "method", "injector", "retriever", "knowledge", "control", "task", "status")
_COSTS = ("train_seconds", "peak_memory_bytes", "parameters")
_REFERENCES = ("baseline", "random", "empty")
_TEST = ("value", "low", "high", "p", "p_holm", "detectable", "verdict")


def records(
    cell: Cell, column: TaskColumn, groups: Sequence[str], rival: str | None
) -> list[dict[str, Any]]:
    """A record per metric. With several, their mean has one too, and carries the differences."""
    scores = {name: cell.metrics[name] for name in column.metrics}
    if len(scores) > 1:
        seeds = zip(*(score.scores for score in scores.values()), strict=True)
        scores["mean"] = Score.over([Score.over(seed).mean for seed in seeds])
    tested = list(scores)[-1]
    scores |= cell.metrics
    return [
        _record(cell, column, name, score, tested=name == tested)
        | _rival(cell, rival, tested=name == tested)
        | _groups(cell, name, groups, tested=name == tested)
        for name, score in scores.items()
    ]


def _rival(cell: Cell, rival: str | None, *, tested: bool) -> dict[str, Any]:
    found = cell.differences.get("rival") if tested else None
    return {"rival": rival, **_difference("rival", found)} if rival else {}


def _groups(cell: Cell, metric: str, groups: Sequence[str], *, tested: bool) -> dict[str, Any]:
    """Each group's score, and its test against the baseline."""
    line = {}
    for group in groups:
        score = cell.groups.get(group, {}).get(metric) if cell.status == "complete" else None
        found = cell.group_differences.get(group, {}).get("baseline") if tested else None
        line[f"group_{group}_mean"] = score and score.mean
        for name in ("value", "verdict"):
            line[f"group_{group}_vs_baseline_{name}"] = getattr(found, name, None)
    return line


def _record(
    cell: Cell, column: TaskColumn, metric: str, score: Score, *, tested: bool
) -> dict[str, Any]:
    complete = cell.status == "complete"
    line = {name: getattr(cell, name) for name in _NAMES}
    line |= {"metric": metric, "examples": cell.examples, "seeds": len(cell.seeds)}
    line |= {"mean": score.mean if complete else None, "sd": score.sd if complete else None}
    differences = cell.differences if tested else {}
    for kind in _REFERENCES:
        line |= _difference(kind, differences.get(kind))
    line |= {name: fmean(cell.cost[name]) if cell.cost.get(name) else None for name in _COSTS}
    line["batches"] = cell.settings.get("batches", "random")
    line |= {"reason": cell.reason, "warnings": " ".join(cell.warnings)}
    # These come last, so that the first release's columns keep their places.
    line |= _difference("gold", differences.get("gold"))
    line["chance"] = column.chance if tested else None
    line["query"] = cell.settings.get("query", "example") if cell.retriever else None
    shares = {"recall": cell.recall, "answers_changed": cell.answers_changed}
    shares |= {name: cell.cost.get(name, ()) for name in ("score_seconds", "trainable_parameters")}
    line |= {name: fmean(seeds) if seeds else None for name, seeds in shares.items()}
    return line | {
        "learning_rate": cell.settings.get("learning_rate"),
        "forgetting": cell.forgetting,
        "folds": column.fold_count,
    }


def _difference(kind: str, found: Difference | None) -> dict[str, Any]:
    return {f"vs_{kind}_{name}": getattr(found, name, None) for name in _TEST}
