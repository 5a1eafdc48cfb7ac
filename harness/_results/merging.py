"""Several leaderboards as one."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from .._contracts.caveats import PREFIX
from .._contracts.errors import HarnessError
from .._contracts.hashing import digest
from .._contracts.results import Board, Cell, TaskColumn
from .assessment import assess

_SHARED_SETTINGS = ("epochs", "max_length", "train_examples", "prompt")
_UNMARKED = re.compile(f"(?!{PREFIX}).*( is (a partial|an altered) copy: |: --limit kept )")
_UNRECORDED = (
    "their settings and data are the same, so a plugin's code, the device, the precision or the "
    "token budget differs"
)


def merge(boards: Sequence[Board]) -> Board:
    tasks: dict[str, TaskColumn] = {}
    for board in boards:
        for name, column in board.tasks.items():
            if not tasks.setdefault(name, column).scores_as(column):
                raise HarnessError(
                    f"The leaderboards score different examples or metrics of {name}. "
                    "Report them separately."
                )
            if tasks[name].chance is None:  # As in the first release's leaderboards.
                tasks[name] = replace(
                    tasks[name], chance=column.chance, group_chance=column.group_chance
                )
    cells: dict[tuple[str, str], Cell] = {}
    firsts: dict[tuple[str, str], Cell] = {}
    for cell in _named_apart([cell for board in boards for cell in board.cells]):
        key, cell = (cell.row, cell.task), _with_old_warnings(cell)
        cells[key] = _fuller(cells.get(key, cell), cell)
        first = firsts.setdefault((cell.model, cell.task), cell)
        if differing := _differing(_protocol(first), _protocol(cell)):
            raise HarnessError(
                f"The leaderboards train {cell.model} on {cell.task} with different settings "
                f"({differing}), so their rows cannot be compared. Report them separately."
            )
    environments = {digest(env): env for board in boards for env in board.environments}
    merged = replace(
        boards[0],
        preset=_joined(board.preset for board in boards),
        device=_joined(board.device for board in boards),
        precision=_joined(board.precision for board in boards),
        seeds=sorted({seed for board in boards for seed in board.seeds}),
        environments=list(environments.values()),
        tasks=tasks,
        cells=list(cells.values()),
        changes={key: changed for board in boards for key, changed in board.changes.items()},
    )
    return assess(merged)


def _protocol(cell: Cell) -> dict[str, object]:
    """What all of a model's rows on a task must share, for their differences to mean anything."""
    settings, grid = cell.settings, cell.selection.get("grid") or [cell.settings]
    # A row with a rate of its own is compared by the rates that its grid was scaled from.
    rates = settings.get("usual_rates") or [point.get("learning_rate") for point in grid]
    return {
        **{name: settings.get(name) for name in _SHARED_SETTINGS},
        "grid": sorted(
            {f"{rate} with batch {point.get('batch_size')}" for rate in rates for point in grid}
        ),
        "selection": cell.selection.get("on"),
        "batches": settings.get("batches", "random"),
        "training task": (cell.trained_on, cell.shape),
    }


def _with_old_warnings(cell: Cell) -> Cell:
    """Early leaderboards of format 1 have these as plain notes."""

    def marked(notes: Sequence[str]) -> list[str]:
        return [PREFIX + note if _UNMARKED.match(note) else note for note in notes]

    return replace(cell, notes=marked(cell.notes), method_notes=marked(cell.method_notes))


def _named_apart(cells: Sequence[Cell]) -> list[Cell]:
    """One method with two knowledge sources, or with two kinds of query, is two rows."""
    return _named_by(_query, _named_by(lambda cell: cell.knowledge, cells))


def _query(cell: Cell) -> str | None:
    return f"per {cell.settings.get('query', 'example')}" if cell.retriever else None


def _named_by(detail: Callable[[Cell], str | None], cells: Sequence[Cell]) -> list[Cell]:
    """Adds the detail to the name of each row that has several of them on one task."""
    details: dict[tuple[str, str], set[str]] = {}
    for cell in cells:
        details.setdefault((cell.row, cell.task), set()).update(filter(None, [detail(cell)]))
    several = {row for (row, _), names in details.items() if len(names) > 1}

    def renamed(cell: Cell) -> Cell:
        method = f"{cell.method} [{detail(cell)}]"
        return replace(cell, method=method, row=f"{method} @ {cell.model}")

    return [renamed(cell) if cell.row in several and detail(cell) else cell for cell in cells]


def _fuller(first: Cell, second: Cell) -> Cell:
    """Of two copies of one experiment, the one with more to show."""
    # A cell without a run has nothing to clash with, as when a plugin failed and was then fixed.
    if first.training != second.training and first.seeds and second.seeds:
        differing = _differing(_details(first), _details(second))
        raise HarnessError(
            f"The leaderboards trained {first.row} on {first.task} in different ways "
            f"({differing or _UNRECORDED}), so they cannot be merged. Report them separately."
        )
    return max(first, second, key=lambda cell: (cell.status == "complete", len(cell.seeds)))


def _details(cell: Cell) -> dict[str, object]:
    """What the leaderboard records of how a cell was trained."""
    options = {f"{cell.injector}.{name}": value for name, value in cell.options.items()}
    options |= {f"{cell.retriever}.{name}": value for name, value in cell.retriever_options.items()}
    digests = {f"content of {title}": value[:8] for title, value in cell.digests.items()}
    return {**cell.settings, **options, **digests, "trained on": cell.trained_on}


def _differing(first: Mapping[str, object], second: Mapping[str, object]) -> str:
    names = (name for name in {**first, **second} if first.get(name) != second.get(name))
    return "; ".join(f"{name}: {first.get(name)} and {second.get(name)}" for name in names)


def _joined(values: Iterable[str]) -> str:
    return " and ".join(dict.fromkeys(values))
