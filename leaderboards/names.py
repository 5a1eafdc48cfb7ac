"""Short names for rows, models and tasks, which a table and a sentence have room for."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

from harness import Cell, Leaderboard

_LONGEST = 26


def with_short_names(board: Leaderboard) -> tuple[Leaderboard, list[str]]:
    """A long name loses its options. It also gives sentences that say what each stands for."""
    methods = _short_methods(board)
    models = {cell.model: cell.model.rpartition("/")[2] for cell in board.cells}
    if len(set(models.values())) < len(models) or len(models) == 1:
        models = {model: model for model in models}

    titles = {task.title: task.title.partition(" (")[0] for task in board.tasks.values()}
    is_clear = len(set(titles.values())) == len(board.tasks)
    titles = {old: new for old, new in titles.items() if is_clear and old != new}

    def with_short_titles(text: str) -> str:
        for old, new in titles.items():
            text = text.replace(old, new)
        return text

    def short(cell: Cell) -> Cell:
        name, space, control = (
            cell.method.rpartition(" (") if cell.control else (cell.method, "", "")
        )
        method, model = methods.get(name, name) + space + control, models[cell.model]
        return replace(
            cell,
            method=method,
            model=model,
            row=f"{method} @ {model}",
            notes=list(map(with_short_titles, cell.notes)),
            method_notes=list(map(with_short_titles, cell.method_notes)),
        )

    tasks = {key: replace(t, title=with_short_titles(t.title)) for key, t in board.tasks.items()}
    cells = list(map(short, board.cells))
    renamed = {old.row: new.row for old, new in zip(board.cells, cells, strict=True)} | methods
    rival = board.rival and renamed.get(board.rival, board.rival)
    spelt_out = [f"{new} is {old}." for old, new in (titles | methods).items()]
    return replace(board, cells=cells, tasks=tasks, rival=rival), spelt_out


def _short_methods(board: Leaderboard) -> dict[str, str]:
    cells = {cell.method: cell for cell in board.cells if not cell.control}
    bare = {method: re.sub(r":\S+", "", method) for method in cells}
    sharing, taken, methods = Counter(bare.values()), {c.method for c in board.cells}, {}

    def candidates(method: str) -> Iterator[str]:
        if sharing[bare[method]] == 1:
            yield bare[method]
        if any(cells[method].options.get(option) for option in ("augment", "augment_from")):
            yield f"augmented {bare[method]}"
        yield from (f"{bare[method]} #{number}" for number in count(1))

    for method in (each for each in cells if len(each) > _LONGEST and bare[each] != each):
        methods[method] = next(name for name in candidates(method) if name not in taken)
        taken.add(methods[method])
    return methods
