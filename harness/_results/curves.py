"""Joins the leaderboards of a sweep: each row's score against the value that was swept."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from .._contracts.reporting import Chart, Line
from .leaderboard import Leaderboard


@dataclass(frozen=True, kw_only=True)
class Point:
    """The fields are the keys of sweep.json. Scores are fractions."""

    row: str
    task: str
    value: str
    status: str
    score: float | None
    low: float | None
    high: float | None
    """The 95% interval of the score, over seeds and examples."""
    verdict: str | None
    """Against the baseline at the same value."""


def sweep_points(name: str, boards: Mapping[str, Leaderboard]) -> list[Point]:
    option, points = name.rpartition(".")[2], []
    for value, board in boards.items():
        for cell in board.cells:
            low, high = board.interval(cell) or (None, None)
            difference = cell.differences.get("baseline")
            points.append(
                Point(
                    row=_without(option, board.name(cell)),
                    task=_without(option, cell.task),
                    value=value,
                    status=cell.status,
                    score=cell.score,
                    low=low,
                    high=high,
                    verdict=difference.verdict if difference else None,
                )
            )
    return points


def sweep_json(points: Sequence[Point]) -> str:
    return json.dumps(list(map(asdict, points)), indent=1)


def _without(option: str, name: str) -> str:
    return re.sub(rf":(?:[\w-]+\.)*{re.escape(option)}=[^: ]*", "", name)


def sweep_chart(name: str, task: str, points: list[Point]) -> Chart:
    values = list(dict.fromkeys(point.value for point in points))
    rows: dict[str, list[Point]] = {}
    for point in points:
        if point.task == task and point.score is not None:
            rows.setdefault(point.row, []).append(point)

    def line(own: list[Point]) -> Line:
        y, low, high = ([100 * getattr(p, part) for p in own] for part in ("score", "low", "high"))
        return Line(x=[values.index(point.value) for point in own], y=y, low=low, high=high)

    return Chart(
        title=task,
        x_label=name,
        y_label="Score, %",
        lines={row: line(own) for row, own in rows.items()},
        categorical=True,
        ticks=values,
    )
