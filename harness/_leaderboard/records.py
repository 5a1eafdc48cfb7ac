"""The leaderboard as flat records, for a data frame or a spreadsheet."""

from dataclasses import fields
from statistics import fmean
from typing import Any

from .board import Cell, Difference

_NAMES = ("model", "method", "injector", "retriever", "knowledge", "control", "task", "status")
_COSTS = ("train_seconds", "peak_memory_bytes", "parameters")
_REFERENCES = ("baseline", "random", "empty")


def record(cell: Cell, metric: str) -> dict[str, Any]:
    score, complete = cell.metrics[metric], cell.status == "complete"
    line = {name: getattr(cell, name) for name in _NAMES}
    line |= {"metric": metric, "examples": cell.examples, "seeds": len(cell.seeds)}
    line |= {"mean": score.mean if complete else None, "sd": score.sd if complete else None}
    for kind in _REFERENCES:
        found = cell.differences.get(kind)
        line |= {f"vs_{kind}_{f.name}": getattr(found, f.name, None) for f in fields(Difference)}
    line |= {name: fmean(cell.cost[name]) if cell.cost.get(name) else None for name in _COSTS}
    return line | {"reason": cell.reason, "warnings": " ".join(cell.warnings)}
