"""The leaderboard as CSV: a line per cell and metric, in percent."""

import csv
import io

from harness import Cell, Leaderboard

_NAMES = ("model", "method", "injector", "retriever", "knowledge", "control", "task", "status")
_COSTS = ("train_seconds", "peak_memory_bytes", "parameters")
_REFERENCES = ("baseline", "random", "empty")


def spreadsheet(board: Leaderboard) -> str:
    lines = [_line(cell, metric) for cell in board.cells for metric in cell.metrics]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(lines[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _as_text(value) for name, value in line.items()} for line in lines)
    return text.getvalue()


def _line(cell: Cell, metric: str) -> dict[str, object]:
    score, complete = cell.metrics[metric], cell.status == "complete"
    line: dict[str, object] = {name: getattr(cell, name) for name in _NAMES}
    line |= {"metric": metric, "examples": cell.examples, "seeds": len(cell.seeds)}
    for name, value in (("mean", score.mean), ("sd", score.sd)):
        line[f"{name}_percent"] = _percent(value) if complete else None
    for kind in _REFERENCES:
        found = vars(cell.differences[kind]) if kind in cell.differences else {}
        line |= {
            f"vs_{kind}_{name}": _percent(found.get(name)) for name in ("value", "low", "high")
        }
        line[f"vs_{kind}_detectable"] = _percent(found.get("detectable"))
        line |= {f"vs_{kind}_{name}": found.get(name) for name in ("p", "p_holm", "verdict")}
    for name in _COSTS:
        values = cell.cost.get(name)
        line[name] = round(sum(values) / len(values), 3) if values else None
    return line | {"reason": cell.reason, "warnings": " ".join(cell.warnings)}


def _percent(fraction: float | None) -> float | None:
    return None if fraction is None else round(100 * fraction, 4)


def _as_text(value: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value
