"""What follows from a leaderboard's predictions: differences, verdicts and warnings."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from .._contracts.answers import TIE
from .._contracts.caveats import Caveat
from .._contracts.metrics import metric
from .._contracts.results import BASELINE, Board, Cell, Difference, LeaderboardData, TaskColumn
from .._contracts.tasks import WITH_CANDIDATES
from .._data.pitfalls import FEW
from .bootstrap import Bootstrap, judge
from .chance import with_chance
from .scores import group_members

_COLLAPSED = 0.99
_FEW_CHANGED = 0.02


def assess(board: Board) -> Board:
    """The leaderboard with its tests and its warnings about predictions filled in."""
    tasks = {name: with_chance(column) for name, column in board.tasks.items()}
    bootstraps = _bootstraps(tasks, [cell for cell in board.cells if cell.score is not None])
    wanted = [(cell, *reference) for cell in board.cells for reference in _references(cell, board)]
    found = judge([bootstraps[cell.task].difference(cell, other) for cell, _, other in wanted])
    against: dict[int, dict[str, Difference]] = {id(cell): {} for cell in board.cells}
    for (cell, kind, _), difference in zip(wanted, found, strict=True):
        against[id(cell)][kind] = difference
    by_group = _group_differences(tasks, wanted)
    cells = []
    for cell in board.cells:
        column = tasks[cell.task]
        new = [*_degenerate(cell, column), *_ties(cell, column), *_ignored_knowledge(cell, column)]
        if cell.score is not None:
            new += _at_chance(cell, column, bootstraps[cell.task])
        notes = list(dict.fromkeys([*cell.method_notes, *map(str, new)]))
        caveats = [*cell.caveats, *new]
        cells.append(
            replace(
                cell,
                differences=against[id(cell)],
                group_differences=by_group.get(id(cell), {}),
                method_notes=notes,
                caveats=caveats,
            )
        )
    return replace(board, tasks=tasks, cells=cells)


def differences(
    tasks: Mapping[str, TaskColumn], pairs: Sequence[tuple[Cell, Cell]]
) -> list[Difference]:
    """Each pair's first cell minus its second, corrected as one family of tests."""
    bootstraps = _bootstraps(tasks, [cell for pair in pairs for cell in pair])
    return judge([bootstraps[first.task].difference(first, second) for first, second in pairs])


def _group_differences(
    tasks: Mapping[str, TaskColumn], wanted: Sequence[tuple[Cell, str, Cell]]
) -> dict[int, dict[str, dict[str, Difference]]]:
    """By the cell's id. They are a family of their own, so that they change no other verdict."""
    places, measured = [], []
    for task, column in tasks.items():
        tests = [test for test in wanted if test[0].task == task]
        for group, members in group_members(column).items() if tests else ():
            # A correlation can be undefined on a small group.
            defined = [
                (cell, kind, other)
                for cell, kind, other in tests
                if all(s.mean is not None for c in (cell, other) for s in c.groups[group].values())
            ]
            if defined:
                cells = (cell for first, _, second in defined for cell in (first, second))
                bootstrap = Bootstrap(column, cells, members)
                places += [(id(cell), group, kind) for cell, kind, _ in defined]
                measured += [bootstrap.difference(cell, other) for cell, _, other in defined]
    found: dict[int, dict[str, dict[str, Difference]]] = {}
    for (cell_id, group, kind), difference in zip(places, judge(measured), strict=True):
        found.setdefault(cell_id, {}).setdefault(group, {})[kind] = difference
    return found


def _bootstraps(tasks: Mapping[str, TaskColumn], cells: Sequence[Cell]) -> dict[str, Bootstrap]:
    return {
        task: Bootstrap(tasks[task], (cell for cell in cells if cell.task == task))
        for task in {cell.task for cell in cells}
    }


def _references(cell: Cell, board: LeaderboardData) -> Iterator[tuple[str, Cell]]:
    """The same model's baseline, and the cell's own controls."""
    if cell.score is None or cell.method == BASELINE:
        return
    for other in board.cells:
        if (other.model, other.task) != (cell.model, cell.task) or other.score is None:
            continue
        if other.method == BASELINE:
            yield "baseline", other
        elif other.control and _controls(other, cell):
            yield other.control, other


def _controls(control: Cell, cell: Cell) -> bool:
    if cell.control and (cell.control, control.control) != ("gold", "empty"):
        return False
    fields = ["injector", "options"]
    if control.control == "random":  # One empty or gold row serves every retriever and source.
        fields += ["retriever", "retriever_options", "knowledge"]
        if control.settings.get("query") != cell.settings.get("query"):
            return False
    return all(getattr(control, name) == getattr(cell, name) for name in fields)


def _at_chance(cell: Cell, column: TaskColumn, bootstrap: Bootstrap) -> Iterator[Caveat]:
    if column.chance is not None and not bootstrap.clears(cell, column.chance):
        yield Caveat(
            f"does not clear chance on {column.title}: the 95% interval of the score does not lie "
            f"above {100 * column.chance:.2f}.",
            "chance",
        )


def _ignored_knowledge(cell: Cell, column: TaskColumn) -> Iterator[Caveat]:
    shares = zip(cell.seeds, cell.answers_changed, strict=False)
    if seeds := [str(seed) for seed, share in shares if share <= _FEW_CHANGED]:
        yield Caveat(
            f"ignores its knowledge on {column.title} (seed {', '.join(seeds)}): given other "
            f"examples' facts, it changes at most {_FEW_CHANGED:.0%} of its answers.",
            "ignores-knowledge",
        )


def _degenerate(cell: Cell, column: TaskColumn) -> Iterator[Caveat]:
    runs = zip(cell.seeds, cell.predictions, strict=True)
    if column.shape == "regression":
        if any(None in score.scores for score in cell.metrics.values()):
            yield Caveat(
                f"the correlation on {column.title} is undefined for a seed, since its "
                "predictions, or the labels, are all the same.",
                "undefined",
            )
    elif not _is_one_answer(column.gold) and (
        seeds := [str(seed) for seed, predicted in runs if _is_one_answer(predicted)]
    ):
        [(majority, _)] = Counter(column.gold).most_common(1)
        always = [majority] * len(column.gold)
        scores = (metric(name).score(column.gold, always) or 0 for name in column.metrics)
        yield Caveat(
            f"collapsed to one class on {column.title} (seed {', '.join(seeds)}). Always "
            f"answering the majority class scores {'/'.join(f'{100 * s:.2f}' for s in scores)}.",
            "collapse",
        )


def _is_one_answer(answers: Sequence[float]) -> bool:
    [(answer, count)] = Counter(answers).most_common(1)
    return answer != TIE and count >= _COLLAPSED * len(answers)


def _ties(cell: Cell, column: TaskColumn) -> Iterator[Caveat]:
    ties = [list(seed).count(TIE) for seed in cell.predictions if column.shape in WITH_CANDIDATES]
    if ties and max(ties) >= FEW * len(column.gold):
        yield Caveat(
            f"the best candidates tie in {'up to ' if min(ties) < max(ties) else ''}{max(ties):,} "
            f"of the {len(column.gold):,} examples of {column.title}, and a tie counts as wrong.",
            "ties",
        )
