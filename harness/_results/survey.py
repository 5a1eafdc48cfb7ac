"""Chooses which of a folder's experiments share its table, and which of the rest may be deleted."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from .._contracts.results import TaskColumn
from .._plugins.options import spell
from .._progress import Progress
from .experiments import Experiment, read_experiments, search_key
from .protocol import protocol
from .references import is_control_of

_OTHER_CODE = "it was trained by other code of a plugin or of the harness"
_DIGEST = re.compile("[0-9a-f]{32}")
_SAMPLE = 0.6
"""Where --limit is not recorded, a training set under this share of the largest is a sample."""


class Size(NamedTuple):
    """The ways in which a trial is made cheaper than a full experiment."""

    examples: int
    """Only a sample counts as small. Other changes of size come from corrections to the data."""
    epochs: int
    seeds: int
    runs_per_seed: int
    max_length: int

    @property
    def rank(self) -> tuple[int, ...]:
        # No number of epochs makes up for a single seed, which gives no verdict.
        has_verdict = self.epochs > 0 and self.seeds > 1
        return self.examples, has_verdict, self.epochs * self.seeds, *self[2:]

    def covers(self, other: "Size") -> bool:
        return all(mine >= theirs for mine, theirs in zip(self, other, strict=True))


@dataclass(frozen=True)
class Excluded:
    """An experiment that cannot be in the table."""

    experiment: Experiment
    reason: str
    state: Literal["superseded", "apart", "kept"]
    """`runs prune` deletes the first kind, with `--apart` the second too, and never the third."""


class Survey:
    """Of two experiments that conflict, the larger is shown, and of equal ones the later."""

    def __init__(self, experiments: Sequence[Experiment]) -> None:
        self._experiments = experiments
        self._sizes = {each: _size(each, experiments) for each in experiments}
        self.shown: list[Experiment] = []
        self.excluded: list[Excluded] = []
        ranked = sorted(experiments, key=self._rank, reverse=True)
        for new in ranked:
            is_new = not any(_is_same_row(new, old) for old in self.shown)
            if is_new and not (_is_lone_fold(new) or self._conflicts(new)):
                self.shown.append(new)
        listed: set[str] = set()  # Several leaderboards can have the same runs.
        for new in ranked:
            runs = {run.fingerprint for run in new.runs}
            if runs - (set() if new.is_latest else listed) and (excluded := self._exclude(new)):
                self.excluded.append(excluded)
                listed |= runs
        # In the order in which they were first asked for.
        oldest_first = sorted(experiments, key=lambda each: (each.board is not None, each.time))
        rows = list(dict.fromkeys((each.cell.row, each.cell.task) for each in oldest_first))
        self.shown.sort(key=lambda each: (rows.index((each.cell.row, each.cell.task)), each.time))

    def column(self, task: str) -> TaskColumn | None:
        """The latest command's, since a run does not depend on the task's groups and clusters."""
        shown = [each for each in self.shown if each.cell.task == task]
        for each in self._experiments:
            column = each.column if each.cell.task == task else None
            if column and not any(_differing(_scoring, each, other) for other in shown):
                return column
        return None

    def is_outdated(self, shown: Experiment) -> bool:
        """Whether its code or data had changed by a later command, which is too small to show."""
        others = (each.experiment for each in self.excluded)
        return bool(shown.runs) and any(
            _is_later(other, shown) and _differing(_versions, other, shown)
            for other in others
            if _is_same_row(other, shown)
        )

    def _rank(self, each: Experiment) -> tuple[object, ...]:
        state = bool(each.cell.runs), each.cell.status == "complete"
        return *state, self._sizes[each].rank, _core(each), each.board is not None, each.time

    def _conflicts(self, new: Experiment) -> dict[Experiment, str]:
        peers = (old for old in self.shown if old.cell.task == new.cell.task and old is not new)
        return {old: reason for old in peers if (reason := _conflict(new, old))}

    def _exclude(self, new: Experiment) -> Excluded | None:
        """Runs may be deleted only in favour of a finished experiment that is no smaller."""
        conflicts, size = self._conflicts(new), self._sizes[new]
        if _is_lone_fold(new):
            reason = "it is one fold of a command that did not end, so run that command again"
        elif conflicts and new not in self.shown:
            reason = next(iter(conflicts.values()))
        else:
            return None
        twins = [old for old in conflicts if _is_same_row(old, new)]
        finished = [old for old in twins or conflicts if old.is_finished]
        covering = [old for old in finished if self._sizes[old].covers(size)]
        later = [old for old in covering if _is_later(old, new)]
        is_smaller = any(self._sizes[old].rank > size.rank for old in finished)
        if is_smaller and not _is_lone_fold(new):
            reason += ", and it is the smaller experiment"
        if new.is_latest:
            return Excluded(new, reason, "kept")
        if _OTHER_CODE not in conflicts.values():
            is_done_with = later or (covering and new.is_finished)
            return Excluded(new, reason, "apart" if is_done_with else "kept")
        # Without a leaderboard only a file's time says which came first, and copying loses it.
        if any(new.board or _core(old) > _core(new) for old in later):
            return Excluded(new, reason, "superseded" if twins else "apart")
        return Excluded(new, reason, "kept")


def survey(folder: Path, progress: Progress) -> Survey:
    return Survey(read_experiments(folder, progress))


def _size(each: Experiment, everything: Sequence[Experiment]) -> Size:
    cell, settings = each.cell, each.cell.settings
    if each.board:
        is_sample = bool(_limits(each))
    else:
        most = max(other.train_examples for other in everything if other.cell.task == cell.task)
        is_sample = each.train_examples < _SAMPLE * most
    return Size(
        examples=each.train_examples if is_sample else sys.maxsize,
        epochs=settings.get("epochs", 0),
        seeds=sys.maxsize if cell.deterministic else len(cell.seeds),
        runs_per_seed=len(cell.selection.get("grid") or [0]) * settings.get("folds", 1),
        max_length=each.runs[0].max_length if each.runs else 0,
    )


def _limits(each: Experiment) -> list[str]:
    """Only a cell's notes record that it was trained on a sample."""
    return [note for note in each.cell.notes if ": --limit kept " in note]


def _is_lone_fold(each: Experiment) -> bool:
    return each.board is None and "fold" in each.identity


def _core(each: Experiment) -> int:
    return int(each.identity.get("numerics", 0))


def _is_later(first: Experiment, second: Experiment) -> bool:
    return (_core(first), first.time) > (_core(second), second.time)


def _is_same_row(first: Experiment, second: Experiment) -> bool:
    """With other knowledge or another kind of query, a method is another row."""
    a, b = first.cell, second.cell
    sources = {tuple(each.identity.get("knowledge", ())) for each in (first, second)} - {()}
    same_query = a.settings.get("query") == b.settings.get("query")
    return (a.row, a.task) == (b.row, b.task) and len(sources) < 2 and same_query


def _conflict(new: Experiment, old: Experiment) -> str | None:
    """Why two experiments on one task cannot share a table, if they cannot."""
    a, b = new.cell, old.cell
    is_twin, is_tested = _is_same_row(new, old), is_control_of(a, b) or is_control_of(b, a)
    comparable = a.model == b.model and new.runs and old.runs
    views = [_scoring, _training] if a.model == b.model else [_scoring]
    for view in (*views, _options) if comparable and (is_twin or is_tested) else views:
        if differences := _differing(view, new, old):
            return f"it has {', and '.join(differences)}"
    if not comparable:
        return None
    if is_twin:
        return _OTHER_CODE if search_key(new.runs[0]) != search_key(old.runs[0]) else None
    parts = ("injector", "retriever") if is_tested else ()
    codes = [(new.identity[part], old.identity[part]) for part in parts]
    is_edited = any(mine and theirs and mine != theirs for mine, theirs in codes)
    return _OTHER_CODE if is_edited or _core(new) != _core(old) else None


def _differing(
    view: Callable[[Experiment], Mapping[str, object]], new: Experiment, old: Experiment
) -> list[str]:
    """Describe each thing that is known of both and differs. A digest is not worth quoting."""
    mine, theirs = view(new), view(old)
    return [
        f"other {name}"
        if _DIGEST.search(f"{value} {theirs[name]}")
        else f"{name} {spell(value)} where the table has {spell(theirs[name])}"
        for name, value in mine.items()
        if theirs.get(name, value) != value
    ]


def _scoring(each: Experiment) -> dict[str, object]:
    column = each.column
    described: dict[str, object] = {"folds": each.cell.settings.get("folds")}
    if column:
        described |= {"split": column.split, "metrics": list(column.metrics)}
        described["scoring by fold"] = column.is_averaged
    scored = column.digest if column else each.identity["scored"]
    return described | {"scored examples": scored}


def _training(each: Experiment) -> dict[str, object]:
    """All that a row shares with its model's baseline."""
    cell, identity, shared = each.cell, each.identity, protocol(each.cell)
    if weights := cell.digests.get(cell.model) or (not cell.stages and identity.get("weights")):
        shared["model files"] = weights
    if identity:
        shared |= {
            "device": identity["device"]["kind"],
            "precision": identity["device"]["precision"],
            "token budget": identity["token_budget"],
            "training examples": identity["train"][0],
            "validation examples": identity["selecting"] and identity["selecting"][0],
        }
    return shared


def _options(each: Experiment) -> dict[str, object]:
    cell, identity = each.cell, each.identity
    described: dict[str, object] = {"data of other tasks": identity["other_tasks"]}
    for name, listed, part in (
        (cell.injector, cell.options, identity["injector"]),
        (cell.retriever, cell.retriever_options, identity["retriever"]),
    ):
        # The cell has every option, and the run has the content of one that names a file.
        options = {**listed, **part["options"]} if part else {}
        described |= {f"{name}.{option}": value for option, value in options.items()}
    return described


def _versions(each: Experiment) -> dict[str, object]:
    """Its code and its data. The settings that choose the data are in the keys, so that only data
    which should be the same is compared."""
    identity, cell = each.identity, each.cell
    if not identity:
        return {}
    plugins = f"plugins with {cell.options} {cell.retriever_options}"
    described: dict[str, object] = {"harness": _core(each)}
    described[plugins] = [identity["injector"], identity["retriever"]]
    if column := each.column:
        scored = f"{column.split} {column.fold_count}"
        trained = f"{scored} {cell.trained_on} {cell.selection.get('on')} {_limits(each)}"
        described |= {scored: column.digest, trained: identity["train"][0]}
    return described
