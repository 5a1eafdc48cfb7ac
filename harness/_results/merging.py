"""Several leaderboards as one."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from .._contracts.errors import PREFIX, HarnessError
from .._contracts.hashing import digest
from .._contracts.results import Board, Cell, TaskColumn
from .assessment import assess
from .protocol import details, differing, differing_where_known, protocol, sources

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
                folds = differing({"folds": tasks[name].fold_count}, {"folds": column.fold_count})
                raise HarnessError(
                    f"The leaderboards score different examples or metrics of {name}"
                    f"{f' ({folds})' if folds else ''}. "
                    "Report them separately."
                )
            for part in ("clusters", "groups"):
                if list(getattr(tasks[name], part) or ()) != list(getattr(column, part) or ()):
                    raise HarnessError(
                        f"The leaderboards put the examples of {name} in different {part}, and "
                        "the verdicts depend on those. Run the earlier comparison again, which "
                        "reuses its runs where it can."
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
        if settings := differing_where_known(protocol(first), protocol(cell)):
            raise HarnessError(
                f"The leaderboards train {cell.model} on {cell.task} with different settings "
                f"({settings}), so their rows cannot be compared. Report them separately."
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
        rival=_rival(boards, list(cells.values())),
        folders=list(dict.fromkeys(folder for board in boards for folder in board.folders)),
    )
    return assess(merged)


def _with_old_warnings(cell: Cell) -> Cell:
    """Early leaderboards of format 1 have these as plain notes."""

    def marked(notes: Sequence[str]) -> list[str]:
        return [PREFIX + note if _UNMARKED.match(note) else note for note in notes]

    return replace(cell, notes=marked(cell.notes), method_notes=marked(cell.method_notes))


def _named_apart(cells: Sequence[Cell]) -> list[Cell]:
    """One method with two knowledge sources, or with two kinds of query, is two rows."""
    return _named_by(_query, _named_by(lambda cell: cell.knowledge, _named_by_content(cells)))


def _named_by_content(cells: Sequence[Cell]) -> list[Cell]:
    """Marks every row that read one of several files of the same name, such as an edited one."""
    contents: dict[tuple[str, str | None], set[str]] = {}
    for cell in cells:
        if cell.digests:
            contents.setdefault((cell.task, cell.knowledge), set()).add(digest(sources(cell)))
    return [
        _renamed(cell, f"{cell.knowledge} {'+'.join(source[:8] for source in sources(cell))}")
        if len(contents.get((cell.task, cell.knowledge), ())) > 1
        else cell
        for cell in cells
    ]


def _query(cell: Cell) -> str | None:
    return f"per {cell.settings.get('query', 'example')}" if cell.retriever else None


def _named_by(detail: Callable[[Cell], str | None], cells: Sequence[Cell]) -> list[Cell]:
    """Adds the detail to the name of each row that has several of them on one task."""
    details: dict[tuple[str, str], set[str]] = {}
    for cell in cells:
        details.setdefault((cell.row, cell.task), set()).update(filter(None, [detail(cell)]))
    several = {row for (row, _), names in details.items() if len(names) > 1}
    return [_renamed(cell, detail(cell)) if cell.row in several else cell for cell in cells]


def _renamed(cell: Cell, detail: str | None) -> Cell:
    if not detail or f" [{detail}]" in cell.method:  # A merged table may be merged again.
        return cell
    method = f"{cell.method} [{detail}]"
    return replace(cell, method=method, row=f"{method} @ {cell.model}")


def _fuller(first: Cell, second: Cell) -> Cell:
    """Of two copies of one experiment, the one with more to show."""
    # A cell without a run has nothing to clash with, as when a plugin failed and was then fixed.
    if first.training != second.training and first.seeds and second.seeds:
        settings = differing(details(first), details(second))
        raise HarnessError(
            f"The leaderboards trained {first.row} on {first.task} in different ways "
            f"({settings or _UNRECORDED}), so they cannot be merged. Report them separately."
        )
    return max(first, second, key=lambda cell: (cell.status == "complete", len(cell.seeds)))


def _rival(boards: Sequence[Board], cells: Sequence[Cell]) -> str | None:
    """The first that a leaderboard names, if a row still has that name."""
    names = {name for cell in cells for name in (cell.method, cell.row)}
    return next((board.rival for board in boards if board.rival in names), None)


def _joined(values: Iterable[str]) -> str:
    return " and ".join(dict.fromkeys(values))
