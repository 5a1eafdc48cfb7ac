"""The leaderboard as flat records, for a data frame or a spreadsheet."""

from dataclasses import fields
from statistics import fmean
from typing import Any

from .._contracts.results import Cell, Difference, Score

_NAMES = ("model", "method", "injector", "retriever", "knowledge", "control", "task", "status")
_COSTS = ("train_seconds", "peak_memory_bytes", "parameters")
_REFERENCES = ("baseline", "random", "empty")


def records(cell: Cell) -> list[dict[str, Any]]:
    """A record per metric. With several, their mean has one too, and carries the differences."""
    scores = dict(cell.metrics)
    if len(scores) > 1:
        seeds = zip(*(score.scores for score in scores.values()), strict=True)
        scores["mean"] = Score.over([Score.over(seed).mean for seed in seeds])
    tested = list(scores)[-1]
    return [_record(cell, name, score, tested=name == tested) for name, score in scores.items()]


def _record(cell: Cell, metric: str, score: Score, *, tested: bool) -> dict[str, Any]:
    complete = cell.status == "complete"
    line = {name: getattr(cell, name) for name in _NAMES}
    line |= {"metric": metric, "examples": cell.examples, "seeds": len(cell.seeds)}
    line |= {"mean": score.mean if complete else None, "sd": score.sd if complete else None}
    for kind in _REFERENCES:
        found = cell.differences.get(kind) if tested else None
        line |= {f"vs_{kind}_{f.name}": getattr(found, f.name, None) for f in fields(Difference)}
    line |= {name: fmean(cell.cost[name]) if cell.cost.get(name) else None for name in _COSTS}
    line["batches"] = cell.settings.get("batches", "random")
    return line | {"reason": cell.reason, "warnings": " ".join(cell.warnings)}
