"""The table that every format shows: a row per method, a column per task, and notes."""

from dataclasses import dataclass
from statistics import fmean

from harness import Cell, Leaderboard


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    blocks: list[list[list[str]]]
    """The rows of each model."""
    labels: int
    """How many columns name the row."""
    notes: list[str]


@dataclass(frozen=True)
class _Column:
    title: str
    task: str
    group: str | None = None


def lay_out(board: Leaderboard) -> Table:
    models: dict[str, dict[str, dict[str, Cell]]] = {}
    for cell in board.cells:
        models.setdefault(cell.model, {}).setdefault(cell.method, {})[cell.task] = cell
    several, columns = len(models) > 1, _columns(board)
    blocks = [
        [
            [
                *([model, method] if several else [method]),
                *(_entry(cells[column.task], column.group) for column in columns),
                *_costs(list(cells.values())),
            ]
            for method, cells in methods.items()
        ]
        for model, methods in models.items()
    ]
    names = ["Model", "Method"] if several else ["Method"]
    spread = f"mean ± SD over {len(board.seeds)} seeds" if len(board.seeds) > 1 else "one seed"
    about = [f"Preset {board.preset}", *([] if several else models)]
    return Table(
        caption=f"{', '.join(about)}, {board.device} {board.precision}. Percent, {spread}.",
        header=[
            *names,
            *(column.title for column in columns),
            "Train time",
            "Memory",
            "Parameters",
        ],
        blocks=blocks,
        labels=len(names),
        notes=_notes(board, several),
    )


def _columns(board: Leaderboard) -> list[_Column]:
    columns = []
    for name, task in board.tasks.items():
        title = task.title if task.split == "dev" else f"{task.title} ({task.split})"
        columns.append(_Column(title, name))
        groups = list(filter(None, task.groups or ()))
        for group in sorted(set(groups)):
            columns.append(_Column(f"{title}: {group} ({groups.count(group):,})", name, group))
    return columns


def _entry(cell: Cell, group: str | None) -> str:
    if cell.status == "complete":
        return " / ".join(map(str, (cell.groups[group] if group else cell.metrics).values()))
    return "–" if cell.status == "unsupported" else cell.status


def _costs(cells: list[Cell]) -> list[str]:
    cells = [cell for cell in cells if cell.status != "unsupported"]
    if not cells or any(cell.status != "complete" for cell in cells):
        return ["–"] * 3
    memory, parameters = (
        max((value for cell in cells for value in cell.cost.get(name, ())), default=None)
        for name in ("peak_memory_bytes", "parameters")
    )
    return [
        _seconds(cells),
        f"{memory / 1e9:.1f} GB" if memory else "–",
        f"{parameters / 1e6:,.1f} M" if parameters else "–",
    ]


def _seconds(cells: list[Cell]) -> str:
    """One seed's fine-tuning for all the tasks, and then the shared stages."""
    trainings = {cell.training: fmean(cell.cost["train_seconds"]) for cell in cells}
    stages = {stage["fingerprint"]: stage["seconds"] for cell in cells for stage in cell.stages}
    parts = [trainings, stages] if stages else [trainings]
    return " + ".join(f"{sum(part.values()):,.0f} s" for part in parts)


def _notes(board: Leaderboard, several_models: bool) -> list[str]:
    problems = []
    rows_by_note: dict[str, dict[str, None]] = {}
    for cell in board.cells:
        row = cell.row if several_models else cell.method
        if cell.reason:
            problems.append(
                f"{row} on {board.tasks[cell.task].title}: {cell.status}. {cell.reason}"
            )
        for note in cell.method_notes:
            rows_by_note.setdefault(note, {})[row] = None
    data = [note for cell in board.cells for note in cell.notes]
    methods = [f"{', '.join(rows)}: {note}" for note, rows in rows_by_note.items()]
    staged = any(cell.stages for cell in board.cells)
    time = "Train time is per seed, over all tasks" + (", plus shared stages." if staged else ".")
    return list(dict.fromkeys([*problems, *data, *methods, time]))
