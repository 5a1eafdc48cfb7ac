"""The table that every format shows: a row per method, a column per task, and notes."""

from dataclasses import dataclass
from statistics import fmean

from harness import Cell, Leaderboard, Score


@dataclass(frozen=True)
class Table:
    caption: str
    header: list[str]
    rows: list[list[str]]
    labels: int
    """How many columns name the row."""
    notes: list[str]


def lay_out(board: Leaderboard) -> Table:
    by_row: dict[str, dict[str, Cell]] = {}
    for cell in board.cells:
        by_row.setdefault(cell.row, {})[cell.task] = cell
    models = list(dict.fromkeys(cell.model for cell in board.cells))
    several = len(models) > 1

    rows = []
    for cells in by_row.values():
        first = next(iter(cells.values()))
        names = [first.model, first.method] if several else [first.method]
        scores = [_entry(cells[task]) for task in board.tasks]
        rows.append([*names, *scores, _seconds(list(cells.values()))])

    names = ["Model", "Method"] if several else ["Method"]
    spread = f"mean ± SD over {len(board.seeds)} seeds" if len(board.seeds) > 1 else "one seed"
    about = [f"Preset {board.preset}", *([] if several else models)]
    return Table(
        caption=f"{', '.join(about)}, {board.device} {board.precision}. Percent, {spread}.",
        header=[*names, *(task.title for task in board.tasks.values()), "Train time"],
        rows=rows,
        labels=len(names),
        notes=_notes(board, several),
    )


def _entry(cell: Cell) -> str:
    if cell.status == "complete":
        return " / ".join(map(_score, cell.metrics.values()))
    return "–" if cell.status == "unsupported" else cell.status


def _score(score: Score) -> str:
    if score.mean is None:
        return "undefined"
    spread = "" if score.sd is None else f" ± {100 * score.sd:.2f}"
    return f"{100 * score.mean:.2f}{spread}"


def _seconds(cells: list[Cell]) -> str:
    """One seed's fine-tuning on all the tasks, plus any shared stage once."""
    if any(cell.status != "complete" for cell in cells):
        return "–"
    stages = {stage["fingerprint"]: stage["seconds"] for cell in cells for stage in cell.stages}
    tasks = sum(fmean(cell.cost["train_seconds"]) for cell in cells)
    return f"{tasks:,.0f} s" + (f" + {sum(stages.values()):,.0f} s" if stages else "")


def _notes(board: Leaderboard, several_models: bool) -> list[str]:
    problems = [
        f"{cell.row if several_models else cell.method} on {board.tasks[cell.task].title}: "
        f"{cell.status}. {cell.reason}"
        for cell in board.cells
        if cell.reason
    ]
    staged = any(cell.stages for cell in board.cells)
    time = "Train time is per seed, over all tasks" + (", plus shared stages." if staged else ".")
    notes = [note for cell in board.cells for note in cell.notes]
    return list(dict.fromkeys([*problems, *notes, time]))
