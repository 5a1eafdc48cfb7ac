"""Puts cells in one table, if their recorded settings allow it, and tests them.

`compare` and `report --all` differ only in the experiments that they give to `make_table`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from .._contracts.errors import HarnessError
from .._contracts.hashing import digest
from .._contracts.metrics import METRICS, PLUGGED
from .._contracts.results import BASELINE, Board, Cell, Changes, TaskColumn, find_row
from .._plugins.registry import Registry
from .assessment import assess, knowledge_digests
from .migrations import unrecorded_settings, with_old_warnings
from .result import Experiment
from .scores import with_scores

_UNRECORDED = (
    "their settings and data are the same, so a plugin's code, the device, the precision or the "
    "token budget differs"
)


def make_table(
    kind: type[Board],
    experiments: Sequence[Experiment],
    columns: Mapping[str, TaskColumn],
    changes: Mapping[str, Changes],
    rival: str | None = None,
) -> Board:
    """Every row on a task is scored by that task's one column, whichever it was described with."""
    find_metrics(columns.values())
    cells = [with_scores(each.cell, columns[each.cell.task]) for each in experiments]
    descriptions = [each.description for each in experiments]
    runs = [run for each in experiments for run in each.runs if run.fingerprint in each.cell.runs]
    board = kind(
        preset=_joined(each.preset for each in descriptions),
        device=_joined(each.device for each in descriptions),
        precision=_joined(each.precision for each in descriptions),
        seeds=range(max(each.seeds for each in experiments)),
        environments=[run.environment for run in runs],
        tasks=columns,
        cells=cells,
        changes={cell.key: changes[cell.key] for cell in cells if cell.key in changes},
        rival=find_rival(rival, cells),
    )
    return merge([board])


def merge(boards: Sequence[Board]) -> Board:
    """One table of all the cells, with its statistics computed afresh."""
    tasks: dict[str, TaskColumn] = {}
    for board in boards:
        for name, column in board.tasks.items():
            tasks[name] = _one_column(name, tasks.get(name, column), column)
    cells: dict[tuple[str, str], Cell] = {}
    settings: dict[tuple[str, str], dict[str, object]] = {}
    for cell in _with_distinct_names([cell for board in boards for cell in board.cells]):
        key, cell = (cell.row, cell.task), with_old_warnings(cell)
        cells[key] = _fuller(cells.get(key, cell), cell)
        known, own = settings.setdefault((cell.model, cell.task), {}), shared_settings(cell)
        if conflicts := differing(known, own):
            raise HarnessError(
                f"The leaderboards train {cell.model} on {cell.task} with different settings "
                f"({_listed(conflicts)}), so their rows cannot be compared. Report them separately."
            )
        known |= own
    environments = {digest(env): env for board in boards for env in board.environments}
    names = {name for cell in cells.values() for name in (cell.method, cell.row)}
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
        rival=next((board.rival for board in boards if board.rival in names), None),
        folders=list(dict.fromkeys(folder for board in boards for folder in board.folders)),
    )
    return assess(merged)


def find_rival(name: str | None, cells: Sequence[Cell]) -> str | None:
    """The row that `--against` names. Every row is tested against the baseline in any case."""
    rival = name and find_row(name, [(cell.method, cell.row) for cell in cells], "--against")
    baselines = {cell.method for cell in cells if cell.settings.get("baseline")} or {BASELINE}
    return rival if rival and {rival} != baselines else None


def find_metrics(columns: Iterable[TaskColumn]) -> None:
    """A command that only reads results has not looked for the plugins whose metrics they have."""
    if {name for column in columns for name in column.metrics} - {*METRICS, *PLUGGED}:
        Registry.discover()


def shared_settings(cell: Cell) -> dict[str, object]:
    """What all of a model's rows on a task must share, for their differences to mean anything."""
    settings, grid = cell.settings, cell.selection.get("grid") or [cell.settings]
    shared = {
        # A method that is never fine-tuned belongs with the baseline that it was run beside.
        "number of epochs": settings.get("baseline_epochs", settings.get("epochs")),
        "maximum length": settings.get("max_length"),
        "number of folds": settings.get("folds"),
        "prompt": settings.get("prompt"),
        "chat template": settings.get("chat"),
        "number of shots": settings.get("shots", 0),
        "decoding": settings.get("decoding"),
        "formulation": cell.shape,
        "--weights": settings.get("weights", "auto"),
        "number of trials": settings.get("tuning", {}).get("budget", 0),
    }
    if settings.get("epochs") != 0:
        # A row with a rate of its own is compared by the rates that its grid was scaled from.
        rates = settings.get("usual_rates") or [point.get("learning_rate") for point in grid]
        points = {f"{rate} with batch {each.get('batch_size')}" for rate in rates for each in grid}
        shared |= {
            "number of training examples": settings.get("train_examples"),
            "grid": sorted(points),
            "selection": cell.selection.get("on"),
            "batching": settings.get("batches", "random"),
            "training task": cell.trained_on,
        }
    return {name: value for name, value in shared.items() if name not in unrecorded_settings(cell)}


def differing(
    first: Mapping[str, object], second: Mapping[str, object]
) -> list[tuple[str, object, object]]:
    """Each setting that both have and that differs, with its two values."""
    return [
        (name, own, second[name]) for name, own in first.items() if second.get(name, own) != own
    ]


def _listed(conflicts: Iterable[tuple[str, object, object]]) -> str:
    return "; ".join(f"{name}: {first} and {second}" for name, first, second in conflicts)


def _one_column(name: str, first: TaskColumn, second: TaskColumn) -> TaskColumn:
    if not first.scores_as(second):
        folds = _listed(differing({"folds": first.fold_count}, {"folds": second.fold_count}))
        raise HarnessError(
            f"The leaderboards score different examples or metrics of {name}"
            f"{f' ({folds})' if folds else ''}. Report them separately."
        )
    for part in ("clusters", "groups"):
        if list(getattr(first, part) or ()) != list(getattr(second, part) or ()):
            raise HarnessError(
                f"The leaderboards put the examples of {name} in different {part}, and the "
                "verdicts depend on those. Run the earlier comparison again, which reuses its "
                "runs where it can."
            )
    if first.chance is None:
        return replace(first, chance=second.chance, group_chance=second.group_chance)
    return first


def _fuller(first: Cell, second: Cell) -> Cell:
    """Of two copies of one experiment, the one with more to show."""
    # A cell without a run has nothing to clash with, as when a plugin failed and was then fixed.
    if first.training != second.training and first.seeds and second.seeds:
        ours, theirs = _details(first), _details(second)
        absent = dict.fromkeys([*ours, *theirs])
        raise HarnessError(
            f"The leaderboards trained {first.row} on {first.task} in different ways "
            f"({_listed(differing(absent | ours, absent | theirs)) or _UNRECORDED}), so they "
            "cannot be merged. Report them separately."
        )
    return max(first, second, key=lambda cell: (cell.status == "complete", len(cell.seeds)))


def _details(cell: Cell) -> dict[str, object]:
    """What the leaderboard records of how a cell was trained."""
    options = {f"{cell.injector}.{name}": value for name, value in cell.options.items()}
    options |= {f"{cell.retriever}.{name}": value for name, value in cell.retriever_options.items()}
    digests = {f"content of {title}": value[:8] for title, value in cell.digests.items()}
    return {**cell.settings, **options, **digests, "trained on": cell.trained_on}


def _with_distinct_names(cells: Sequence[Cell]) -> list[Cell]:
    """One method with two knowledge sources, or with two kinds of query, is two rows."""
    return _named_by(_query, _named_by(lambda cell: cell.knowledge, _named_by_content(cells)))


def _named_by_content(cells: Sequence[Cell]) -> list[Cell]:
    """Marks every row that read one of several files of the same name, such as an edited one."""
    contents: dict[tuple[str, str | None], set[str]] = {}
    for cell in cells:
        if cell.digests:
            contents.setdefault((cell.task, cell.knowledge), set()).add(
                digest(knowledge_digests(cell))
            )
    return [
        _renamed(cell, f"{cell.knowledge} {'+'.join(d[:8] for d in knowledge_digests(cell))}")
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


def _joined(values: Iterable[str]) -> str:
    return " and ".join(dict.fromkeys(values))
