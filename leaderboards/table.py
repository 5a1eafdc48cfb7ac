"""The main table: a row per method, a column per task, and what each row cost."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from statistics import fmean

from harness import Cell, Leaderboard, Score

from .grid import COSTS, NO_VALUE, Entry, Grid, Row, cost_entries, number, words
from .notes import Notes

Methods = Mapping[str, Mapping[str, Cell]]
"""One model's cells, by method and then by task."""

_BLANK = Entry("")
_NORMALISED = "accuracy_norm"


@dataclass(frozen=True)
class _Column:
    title: str
    task: str
    group: str | None = None
    recall: bool = False
    """Whether it shows the recall of gold facts, and not a score."""
    side: str | None = None
    """A metric that it shows in place of the task's own."""
    answers: str | None = None
    """What it shows of the generated answers, in place of a score."""

    @property
    def is_main(self) -> bool:
        return not (self.group or self.recall or self.side or self.answers)

    def scores(self, cell: Cell) -> list[Score]:
        scores = cell.groups[self.group] if self.group else cell.metrics
        if self.side:
            return [scores[self.side]] if self.side in scores else []
        return [score for name, score in scores.items() if name not in _side_metrics(cell)]

    def chance(self, board: Leaderboard) -> Entry:
        task = board.tasks[self.task]
        chance = task.group_chance.get(self.group) if self.group else task.chance
        if self.recall or self.answers or self.side not in (None, _NORMALISED):
            return _BLANK
        return number(chance and 100 * chance, "{:.2f}")


def _side_metrics(cell: Cell) -> list[str]:
    return [name for name in (_NORMALISED, *cell.side_metrics) if name in cell.metrics]


def by_model(board: Leaderboard) -> dict[str, Methods]:
    models: dict[str, dict[str, dict[str, Cell]]] = {}
    for cell in board.cells:
        models.setdefault(cell.model, {}).setdefault(cell.method, {})[cell.task] = cell
    return dict(models)


def score_grid(board: Leaderboard, notes: Notes, *, costs: bool = True) -> Grid:
    columns, averaged = _columns(board), len(board.tasks) > 1
    staged = any(cell.forgetting is not None for cell in board.cells)

    def entries(methods: Methods, method: str) -> Row:
        return [
            *(_entry(methods[method].get(c.task), c, board, notes) for c in columns),
            *(_standing(methods, method, board) if averaged else ()),
            *([_forgetting(methods[method])] if staged else ()),
            *(cost_entries(list(methods[method].values())) if costs else ()),
        ]

    header = [Entry(c.title, warnings=notes.of_task(c.task) if c.is_main else ()) for c in columns]
    header += words(
        *(("Average", "Rank") if averaged else ()),
        *(["Forgetting"] if staged else ()),
        *(COSTS if costs else ()),
    )
    grid = _grid(board, "Scores", caption(board), header, entries, notes)
    if all(task.chance is None for task in board.tasks.values()):
        return grid
    chance = [*words("Any model", "chance")[-grid.labels :], *(c.chance(board) for c in columns)]
    chance += [_BLANK] * (len(grid.header) - len(chance))
    return replace(grid, blocks=[*grid.blocks, [chance]])


def cost_grid(board: Leaderboard) -> Grid:
    def entries(methods: Methods, method: str) -> Row:
        return cost_entries(list(methods[method].values()))

    return _grid(board, "Cost", "The cost of one seed.", words(*COSTS), entries)


def _grid(
    board: Leaderboard,
    title: str,
    about: str,
    header: Row,
    entries: Callable[[Methods, str], Row],
    notes: Notes | None = None,
) -> Grid:
    models = by_model(board)
    labels = 2 if len(models) > 1 else 1

    def names(model: str, method: str) -> Row:
        row = next(iter(models[model][method].values())).row
        return [Entry(model), Entry(method, warnings=notes.of_row(row) if notes else ())][-labels:]

    return Grid(
        title=title,
        caption=about,
        header=[*words("Model", "Method")[-labels:], *header],
        blocks=[
            [[*names(model, method), *entries(methods, method)] for method in methods]
            for model, methods in models.items()
        ],
        labels=labels,
        grouped=labels > 1,
    )


def caption(board: Leaderboard) -> str:
    complete = [cell for cell in board.cells if cell.status == "complete"]
    done = [len(cell.seeds) for cell in complete if not cell.deterministic]
    least, most = min(done or [len(board.seeds)]), max(done or [len(board.seeds)])
    seeds = f"{least} to {most}" if least < most else most
    spread = f"mean ± SD over {seeds} seeds" if most > 1 else "one seed"
    if complete and not done:
        spread = "one run, since nothing is random"
    models = list(by_model(board))
    about = [f"Preset {board.preset}", *(models if len(models) == 1 else ())]
    about.append(f"{board.device} {board.precision}")
    if weights := dict.fromkeys(filter(None, (c.settings.get("weights") for c in board.cells))):
        about.append(f"frozen weights in {' and '.join(weights)}")
    if any(cell.settings.get("batches") == "shared" for cell in board.cells):
        about.append("batches that share knowledge")
    if any(cell.settings.get("query") == "candidate" for cell in board.cells):
        about.append("retrieval per candidate")
    text = f"{', '.join(about)}. Percent, {spread}."
    if named := dict.fromkeys(c.method for c in board.cells if c.settings.get("baseline")):
        text += f" The baseline is {' or '.join(named)}."
    if any(task.folds for task in board.tasks.values()):
        text += " Scores with folds are cross-validated, and are not dev scores."
    return text


def _columns(board: Leaderboard) -> list[_Column]:
    columns = []
    for name, task in board.tasks.items():
        title = task.title if task.split == "dev" else f"{task.title} ({task.split})"
        title = f"{task.title} ({task.fold_count} folds)" if task.folds else title
        columns.append(_Column(title, name))
        cells, generates = (
            [cell for cell in board.cells if cell.task == name],
            task.shape == "generation",
        )
        sides = dict.fromkeys(side for cell in cells for side in _side_metrics(cell))
        # Beside candidates, the other metrics of generated answers are left to JSON and CSV.
        sides = {side: None for side in sides if generates or side in (_NORMALISED, "match")}
        lead = "" if generates and len(board.tasks) == 1 else f"{title}: "
        columns += [_Column(f"{lead}{side}", name, side=side) for side in sides]
        groups = list(filter(None, task.groups or ()))
        for group in sorted(set(groups)):
            columns.append(_Column(f"{lead}{group} ({groups.count(group):,})", name, group))
            if "match" in sides:
                columns.append(_Column(f"{lead}{group}, match", name, group, side="match"))
        if any(cell.answers for cell in cells):
            columns += [_Column(f"{lead}{what}", name, answers=what) for what in ("words", "empty")]
        if any(cell.recall for cell in cells):
            columns.append(_Column(f"{lead}recall", name, recall=True))
    return columns


def _entry(cell: Cell | None, column: _Column, board: Leaderboard, notes: Notes) -> Entry:
    if column.recall:
        measured = cell and cell.status == "complete" and cell.recall
        return number(100 * fmean(measured) if measured else None, "{:.1f}")
    if column.answers:
        seeds = cell and cell.status == "complete" and cell.answers.get(column.answers)
        scale = 100 if column.answers == "empty" else 1
        return number(scale * fmean(seeds) if seeds else None, "{:.1f}")
    if cell is None or cell.status != "complete":
        status = cell.status if cell else "not run"
        return NO_VALUE if status == "unsupported" else Entry(status)
    if not (scores := column.scores(cell)):
        return NO_VALUE
    differences = (
        cell.differences if column.is_main else cell.group_differences.get(column.group or "")
    )
    kind = "rival" if board.rival else "baseline"
    difference = differences.get(kind) if differences and not column.side else None
    return Entry(
        " / ".join(map(str, scores)),
        value=scores[0].mean,
        scores=scores,
        best=not column.side
        and (f"group:{column.group}" if column.group else "task") in cell.among_best,
        verdict=difference.verdict if difference else None,
        warnings=notes.of_cell(cell) if column.is_main else (),
    )


def _forgetting(cells: Mapping[str, Cell]) -> Entry:
    """The worst, where the row has other stages for each task."""
    measured = [cell for cell in cells.values() if cell.forgetting is not None]
    if not (worst := max(measured, key=lambda cell: cell.forgetting or 0, default=None)):
        return NO_VALUE
    return Entry(forgetting(worst), value=worst.forgetting)


def forgetting(cell: Cell) -> str:
    interval = " to ".join(f"{end:+z.2f}" for end in cell.forgetting_interval)
    return f"{cell.forgetting:+z.2f}{interval and f' ({interval})'}"


def _shown(fraction: float) -> float:
    """As printed, so that two rows which look level have the same rank."""
    return round(100 * fraction, 2)


def average(cells: Mapping[str, Cell], board: Leaderboard) -> float | None:
    """None if a task's score is missing, since an average of the others would mislead."""
    scores = [score for cell in cells.values() if (score := cell.score) is not None]
    return fmean(scores) if len(scores) == len(board.tasks) else None


def _standing(methods: Methods, method: str, board: Leaderboard) -> Row:
    if (mean := average(methods[method], board)) is None:
        return [NO_VALUE, NO_VALUE]
    # A control is no method that anyone would use, so it takes no place from one.
    ranked = [name for name, row in methods.items() if not any(c.control for c in row.values())]
    best = [
        name for name in ranked if all("average" in c.among_best for c in methods[name].values())
    ]
    higher = [n for n in ranked if _shown(average(methods[n], board) or -1) > _shown(mean)]
    rank = 1 if method in best else 1 + len({*best, *higher})
    score = Score.over([mean])
    return [
        Entry(str(score), value=mean, scores=[score], best=method in best),
        number(rank if method in ranked else None, "={}" if method in best and best[1:] else "{}"),
    ]


def is_beside(control: Cell, cell: Cell) -> bool:
    shared = ["model", "task", "injector", "options"]
    shared += ["retriever", "retriever_options", "knowledge"] if control.retriever else []
    return not cell.control and all(getattr(control, n) == getattr(cell, n) for n in shared)


def is_compared(board: Leaderboard, cell: Cell) -> bool:
    """A control is only evidence on its method, but under `--retrievers gold` it stands for one."""
    is_alone = cell.control == "gold" and not any(is_beside(cell, c) for c in board.cells)
    return is_alone or not cell.control
