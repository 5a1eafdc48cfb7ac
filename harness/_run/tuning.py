"""`--tune N`: every row gets N trials on held-out examples, and then the options of its best.

A round is an ordinary comparison of one trial for each row, so trials are stored and resumed.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from random import Random
from statistics import fmean, median_low
from typing import Any, Literal

from .._contracts.errors import HarnessError, unknown
from .._contracts.metrics import best_of
from .._contracts.results import Cell
from .._plan.plan import Plan, PlannedCell
from .._plan.request import Request, Tuned, Tuning
from .._plugins.combination import configure_injector, part_specs
from .._plugins.options import parse_assignments, spell

_RATE_FACTORS = (0.3, 3)
_MOST_POINTS = 100_000

Key = tuple[str, str, str]
"""A model, a task, and an injector with the user's options."""
Point = dict[str, Any]


def tune(plan: Plan, compare: Callable[[Request], Sequence[Cell]]) -> Request:
    """The plan's request with each row's chosen options. `compare` gives a request's cells."""
    request, budget = plan.request, plan.request.tune or 1
    # A combination takes its parts' choices, and a control its method's, which comes before it.
    cells: dict[Key, PlannedCell] = {}
    for cell in (cell for cell in plan.cells if len(cell.method.members) == 1):
        if not cells.setdefault(_key(cell), cell).method.retriever and cell.method.retriever:
            cells[_key(cell)] = cell
    _check_space(request, [cell.method.injector.name for cell in cells.values()])
    points = {key: _points(_space(cell, plan), budget) for key, cell in cells.items()}
    held_out = {cell.task_name: _origin(cell, plan) for cell in plan.cells}
    scores: dict[Key, list[float | None]] = {key: [] for key in cells}
    seconds = dict.fromkeys(cells, 0.0)

    def with_rows(rows: Mapping[Key, Tuned], *, is_trial: bool) -> Request:
        tuning = Tuning(budget=budget, is_trial=is_trial, held_out=held_out)
        for (model, task, label), row in rows.items():
            tuning.rows.setdefault(model, {}).setdefault(task, {})[label] = row
        return request.model_copy(update={"tuning": tuning})

    catalog = plan.inputs.registry.injectors
    specs = [part for spec in request.injectors for part in part_specs(catalog, spec)]
    for trial in range(rounds := max(map(len, points.values()))):
        plan.inputs.progress.say(f"Tuning: round {trial + 1} of {rounds}")
        rows = {key: Tuned(options=own[min(trial, len(own) - 1)]) for key, own in points.items()}
        alone = {"injectors": specs, "seeds": 1, "controls": [], "against": None}
        alone |= {"keep_models": False, "forgetting": "none", "out": request.out / "tuning"}
        found = compare(with_rows(rows, is_trial=True).model_copy(update=alone))
        for key in (key for key in cells if trial < len(points[key])):
            own = [cell for cell in found if _is_of(cell, cells[key])]
            known = [cell.score for cell in own if cell.score is not None]
            scores[key].append(fmean(known) if known else None)  # Over any several retrievers.
            seconds[key] += sum(map(_seconds, own))
    chosen = {
        key: Tuned(options=own[best_of(scores[key])], scores=scores[key], seconds=seconds[key])
        for key, own in points.items()
    }
    return with_rows(chosen, is_trial=False)


def _key(cell: PlannedCell) -> Key:
    return cell.model.name, cell.task_name, cell.method.injector.label


def _is_of(cell: Cell, planned: PlannedCell) -> bool:
    method = planned.method
    is_row = cell.method.partition(" + ")[0] == method.label.partition(" + ")[0]
    return is_row and (cell.model, cell.task) == (planned.model.name, planned.task_key)


def _origin(cell: PlannedCell, plan: Plan) -> Literal["train", "scored"]:
    """A generated task's training questions need not have their passages in the knowledge."""
    is_trained_on = cell.usual_grid[0].epochs and cell.trained_on == cell.task_name
    is_alike = "train" in cell.task.splits and not plan.inputs.generated(cell.task_name)
    return "train" if is_trained_on or is_alike else "scored"


def _seconds(cell: Cell) -> float:
    runs = sum(sum(cell.cost.get(name, ())) for name in ("train_seconds", "score_seconds"))
    return round(runs + sum(stage["seconds"] for stage in cell.stages), 3)


def _check_space(request: Request, names: Sequence[str]) -> None:
    for name in parse_assignments(request.space, "--space"):
        if name not in names:
            raise unknown("injector in --space", name, dict.fromkeys(names))


def _space(cell: PlannedCell, plan: Plan) -> dict[str, list[Any]]:
    """Each option's values, with the row's own first. One that the user has set is not searched."""
    injector, request = cell.method.injector, plan.request
    space: dict[str, Sequence[Any]] = dict(injector.plugin.search_space())
    if not cell.method.retriever:
        space.pop("max_knowledge", None)
    own = dict(injector.options)
    if cell.fine_tunes:
        own["lr"] = median_low({point.learning_rate for point in cell.grid})
        space |= {"lr": [own["lr"] * f for f in _RATE_FACTORS]} if len(cell.grid) == 1 else {}
    for option, text in parse_assignments(request.space).get(injector.name, {}).items():
        values = [value.strip() for value in text.split(",") if value.strip()]
        catalog = plan.inputs.registry.injectors
        each = (configure_injector(catalog, f"{injector.name}:{option}={v}", {}) for v in values)
        space[option] = [tried.options[option] for tried in each]
    if strangers := space.keys() - own.keys() - {"lr"}:
        raise HarnessError(f"search_space() of {injector.name} names {min(strangers)}, no option.")
    fixed = _given(injector.name, injector.label, request)
    return {
        option: list({spell(v): v for v in map(_rounded, [own[option], *values])}.values())
        for option, values in space.items()
        if option in own and option not in fixed
    }


def _given(name: str, label: str, request: Request) -> set[str]:
    """The options that the user set, even to their default."""
    given = set(parse_assignments(request.set).get(name, ()))
    alike = [spec for spec in request.rows if spec.partition(":")[0] == name]
    for spec in (label, *(alike if len(alike) == 1 else ())):
        given |= {option.partition("=")[0] for option in spec.split(":")[1:]}
    return given


def _rounded(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _points(space: Mapping[str, Sequence[Any]], budget: int) -> list[Point]:
    """The defaults, and then a random sample. A larger budget begins with a smaller one's."""
    if (size := math.prod(map(len, space.values()))) > _MOST_POINTS:
        raise HarnessError(f"A search space has {size:,} points. The limit is {_MOST_POINTS:,}.")

    def changes() -> Iterator[Point]:
        for places in product(*(range(len(values)) for values in space.values())):
            yield {
                option: space[option][at] for option, at in zip(space, places, strict=True) if at
            }

    defaults, *others = changes()
    Random(0).shuffle(others)
    return [defaults, *others][:budget]
