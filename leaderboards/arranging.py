"""`--rows` and `--rename`. They change how a table looks, and none of its tests."""

from collections.abc import Sequence
from dataclasses import replace

from harness import Cell, HarnessError, Leaderboard


def with_rows(board: Leaderboard, names: Sequence[str]) -> Leaderboard:
    """These rows alone, in this order."""
    cells = list({id(cell): cell for name in names for cell in board.row(name)}.values())
    if hidden := len({cell.row for cell in board.cells}) - len({cell.row for cell in cells}):
        note = (
            f"The comparison has {hidden} more row{'s' * (hidden > 1)} than this table shows. They "
            "count in the correction for multiple tests, and in which scores are the best."
        )
        cells = [replace(cell, notes=[*cell.notes, note]) for cell in cells]
    tasks = {name: task for name, task in board.tasks.items() if any(c.task == name for c in cells)}
    return replace(board, cells=cells, tasks=tasks)


def renamed(board: Leaderboard, renames: Sequence[str]) -> Leaderboard:
    """Each is `OLD=NEW`, for a method, a model or a task."""
    methods, models, tasks = dict[str, str](), dict[str, str](), dict(board.tasks)
    titles = {title: name for name, task in tasks.items() for title in (name, task.title)}
    for rename in renames:
        old, new = _split(rename, board)
        if old in titles:
            tasks[titles[old]] = replace(tasks[titles[old]], title=new)
        elif any(cell.model == old for cell in board.cells):
            models[old] = new
        else:
            methods[board.row(old)[0].method] = new

    def named(cell: Cell) -> Cell:
        method, model = methods.get(cell.method, cell.method), models.get(cell.model, cell.model)
        return replace(cell, method=method, model=model, row=f"{method} @ {model}")

    cells = list(map(named, board.cells))
    if len({(cell.row, cell.task) for cell in cells}) < len(cells):
        raise HarnessError("--rename gives two rows the same name. Choose another for one.")
    names = methods | {old.row: new.row for old, new in zip(board.cells, cells, strict=True)}
    rival = board.rival and names.get(board.rival, board.rival)
    return replace(board, cells=cells, tasks=tasks, rival=rival)


def _split(rename: str, board: Leaderboard) -> tuple[str, str]:
    """Either name may have an equals sign too, as `lora:rank=4` does."""
    known = {"".join(cell.method.split()) for cell in board.cells}
    cuts = [
        (rename[:place].strip(), rename[place + 1 :].strip())
        for place, character in enumerate(rename)
        if character == "=" and rename[place + 1 :].strip()
    ]
    if not cuts:
        raise HarnessError(f"--rename {rename} should read OLD=NEW, as in none=Baseline.")
    return next((cut for cut in reversed(cuts) if "".join(cut[0].split()) in known), cuts[0])
