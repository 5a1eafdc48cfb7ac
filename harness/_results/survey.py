"""Sorts a folder's experiments into those that can share one table, and those that cannot."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .._progress import Progress
from .experiments import Experiment, read_experiments, search_key
from .protocol import differing_where_known, protocol


@dataclass(frozen=True)
class Apart:
    """An experiment that cannot be in the table."""

    experiment: Experiment
    reason: str
    superseded: bool = False
    """Whether the table has the same experiment, from other code."""


@dataclass(frozen=True)
class Survey:
    """Where two experiments clash, the later command's is shown."""

    shown: list[Experiment] = field(default_factory=list)
    apart: list[Apart] = field(default_factory=list)

    def add(self, new: Experiment) -> None:
        peers = [old for old in self.shown if old.cell.task == new.cell.task]
        twin = next((old for old in peers if _is_same_row(old, new)), None)
        if not new.cell.runs:  # It failed or was unsupported, and has nothing to list.
            if twin is None and not _clash(new, peers):
                self.shown.append(new)
        elif apart := _clash(new, peers) or (twin and _replaced(new, twin)):
            self._set_apart(apart)
        elif twin is None:
            self.shown.append(new)
        elif _fullness(new) > _fullness(twin):
            self.shown[self.shown.index(twin)] = new

    def _set_apart(self, apart: Apart) -> None:
        """Several leaderboards can have the same runs, and they are listed once."""
        listed = {run.fingerprint for each in self.apart for run in each.experiment.runs}
        if any(run.fingerprint not in listed for run in apart.experiment.runs):
            self.apart.append(apart)


def survey(folder: Path, progress: Progress) -> Survey:
    found, experiments = Survey(), read_experiments(folder, progress)
    for experiment in sorted(experiments, key=lambda each: not each.cell.runs):
        found.add(experiment)
    # In the order in which they were first asked for.
    boards = list(dict.fromkeys(id(each.board) for each in reversed(experiments)))
    places: dict[tuple[str, str], tuple[int, int]] = {}
    for index, each in enumerate(experiments):
        place = boards.index(id(each.board)), index if each.board else -index
        key = each.cell.row, each.cell.task
        places[key] = min(places.get(key, place), place)
    found.shown.sort(key=lambda each: places[each.cell.row, each.cell.task])
    return found


def _fullness(experiment: Experiment) -> tuple[bool, int]:
    return experiment.cell.status == "complete", len(experiment.cell.seeds)


def _is_same_row(first: Experiment, second: Experiment) -> bool:
    """With another source or another kind of query, a method is another row."""
    a, b = first.cell, second.cell
    sources = {a.knowledge, b.knowledge} - {None}
    return (
        a.row == b.row and len(sources) < 2 and a.settings.get("query") == b.settings.get("query")
    )


def _clash(new: Experiment, peers: Sequence[Experiment]) -> Apart | None:
    if new.board is None and "fold" in new.identity:
        return Apart(new, "it is one fold of a command that did not end; run that again")
    for old in peers:
        views = [_scoring, _training] if old.cell.model == new.cell.model else [_scoring]
        for view in views:
            if settings := differing_where_known(view(new), view(old)):
                return Apart(new, f"its settings and the table's differ in {settings}")
    return None


def _replaced(new: Experiment, twin: Experiment) -> Apart | None:
    if new.runs and twin.runs and search_key(new.runs[0]) != search_key(twin.runs[0]):
        if settings := differing_where_known(_method(new), _method(twin)):
            return Apart(new, f"its settings and the table's differ in {settings}")
        return Apart(new, "the table has it from other code of a plugin or of the harness", True)
    return None


def _scoring(experiment: Experiment) -> dict[str, object]:
    cell, board = experiment.cell, experiment.board
    column = board.tasks[cell.task] if board else None
    return {
        "folds": cell.settings.get("folds"),
        **({"split": column.split, "metrics": column.metrics} if column else {}),
        "scored examples": (column.digest if column else experiment.identity["scored"])[:8],
    }


def _training(experiment: Experiment) -> dict[str, object]:
    """All that a row shares with its model's baseline."""
    cell, identity, shared = experiment.cell, experiment.identity, protocol(experiment.cell)
    if weights := cell.digests.get(cell.model) or (not cell.stages and identity.get("weights")):
        shared["model files"] = weights[:8]
    if identity:
        shared |= {
            "device": identity["device"]["kind"],
            "precision": identity["device"]["precision"],
            "token budget": identity["token_budget"],
            "training examples": identity["train"][0][:8],
            "validation examples": identity["selecting"] and identity["selecting"][0][:8],
        }
    return shared


def _method(experiment: Experiment) -> dict[str, object]:
    cell, identity = experiment.cell, experiment.identity
    described: dict[str, object] = {
        "knowledge": [source[:8] for source in identity["knowledge"]],
        "other tasks": [split[:8] for split in identity["other_tasks"]],
    }
    for name, listed, part in (
        (cell.injector, cell.options, identity["injector"]),
        (cell.retriever, cell.retriever_options, identity["retriever"]),
    ):
        # The cell has every option, and the run has the content of one that names a file.
        options = {**listed, **part["options"]} if part else {}
        described |= {f"{name}.{option}": value for option, value in options.items()}
    return described
