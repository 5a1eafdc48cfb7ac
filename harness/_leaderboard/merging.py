"""Several leaderboards as one."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from .._errors import HarnessError
from .._hashing import digest
from .assessment import assess
from .board import WARNING, Cell, Leaderboard, TaskColumn

_UNMARKED = re.compile(f"(?!{WARNING}).*( is (a partial|an altered) copy: |: --limit kept )")


def merge(boards: Sequence[Leaderboard]) -> Leaderboard:
    tasks: dict[str, TaskColumn] = {}
    for board in boards:
        for name, column in board.tasks.items():
            if not tasks.setdefault(name, column).scores_as(column):
                raise HarnessError(
                    f"The leaderboards score different examples or metrics of {name}. "
                    "Report them apart."
                )
    cells: dict[tuple[str, str], Cell] = {}
    firsts: dict[tuple[str, str], Cell] = {}
    for cell in _named_apart([cell for board in boards for cell in board.cells]):
        key, cell = (cell.row, cell.task), _with_old_warnings(cell)
        cells[key] = _fuller(cells.get(key, cell), cell)
        first = firsts.setdefault((cell.model, cell.task), cell)
        if differing := [
            name for name, own in _protocol(cell).items() if own != _protocol(first)[name]
        ]:
            raise HarnessError(
                f"The leaderboards train {cell.model} on {cell.task} with different settings "
                f"({', '.join(differing)}), so their rows cannot be compared. Report them apart."
            )
    environments = {digest(one): one for board in boards for one in board.environments}
    merged = Leaderboard(
        preset=_joined(board.preset for board in boards),
        device=_joined(board.device for board in boards),
        precision=_joined(board.precision for board in boards),
        seeds=sorted({seed for board in boards for seed in board.seeds}),
        environments=list(environments.values()),
        tasks=tasks,
        cells=list(cells.values()),
        changes={key: own for board in boards for key, own in board.changes.items()},
    )
    return assess(merged)


def _protocol(cell: Cell) -> dict[str, object]:
    """What all of a model's rows on a task must share, for their differences to mean anything."""
    settings, grid = cell.settings, cell.selection.get("grid") or [cell.settings]
    return {
        **{name: settings.get(name) for name in ("epochs", "max_length", "train_examples")},
        "grid": {(point.get("learning_rate"), point.get("batch_size")) for point in grid},
        "selection": cell.selection.get("on"),
        "batches": settings.get("batches", "random"),
        "training task": (cell.trained_on, cell.shape),
    }


def _with_old_warnings(cell: Cell) -> Cell:
    """The first release wrote these as plain notes."""

    def marked(notes: Sequence[str]) -> list[str]:
        return [WARNING + note if _UNMARKED.match(note) else note for note in notes]

    return replace(cell, notes=marked(cell.notes), method_notes=marked(cell.method_notes))


def _named_apart(cells: Sequence[Cell]) -> list[Cell]:
    """One method with two knowledge sources is two rows."""
    sources: dict[tuple[str, str], set[str]] = {}
    for cell in cells:
        sources.setdefault((cell.row, cell.task), set()).update(filter(None, [cell.knowledge]))
    several = {row for (row, _), own in sources.items() if len(own) > 1}

    def renamed(cell: Cell) -> Cell:
        method = f"{cell.method} [{cell.knowledge}]"
        return replace(cell, method=method, row=f"{method} @ {cell.model}")

    return [renamed(cell) if cell.row in several and cell.knowledge else cell for cell in cells]


def _fuller(first: Cell, second: Cell) -> Cell:
    """Of two copies of one experiment, the one with more to show."""
    # A cell without a run has nothing to clash with, as when a plugin failed and was then mended.
    if first.training != second.training and first.seeds and second.seeds:
        raise HarnessError(
            f"The leaderboards trained {first.row} on {first.task} with different settings, data "
            "or code, so their rows cannot be compared. Report them apart."
        )
    return max(first, second, key=lambda cell: (cell.status == "complete", len(cell.seeds)))


def _joined(values: Iterable[str]) -> str:
    return " and ".join(dict.fromkeys(values))
