"""Chooses among all the runs in a folder: those for `report --all`, and those for `runs prune`.

Experiments are taken from the largest to the smallest, and of equal ones the latest first. Each is
shown if it can share a table with those that are shown already. One that is left out may be deleted
only in favour of one that is at least as large in every way, and never if it is the last command's.
"""

import re
import sys
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from .._contracts.errors import Caveat, HarnessError
from .._contracts.results import BASELINE, Board, LeaderboardData, TaskColumn, count
from .._plugins.options import spell
from .._progress import LoggedProgress, Progress
from .._storage import locked
from . import migrations
from .assessment import is_control_of
from .cells import make_cell, with_notes
from .files import BOARD, REQUESTS, read_board, read_changes, read_stored, texts_path, write_checked
from .result import Experiment, Result
from .store import ResultStore
from .tables import differing, make_table, shared_settings

_LISTED = 8
_DIGEST = re.compile("[0-9a-f]{32}")
_OTHER_CODE = "it was trained by other code of a plugin or of the harness"
_OUTDATED = Caveat(
    "its code or its data has changed since. A later command used the new version, but was a "
    "smaller trial or did not end. Run the full comparison again.",
    "outdated",
)

Requests = dict[str, tuple[int, list[int]]]
"""By experiment, when a command last asked for it, and each `--seeds` that one has asked for."""


class Excluded(NamedTuple):
    """An experiment that cannot be in the table."""

    experiment: Experiment
    reason: str
    state: Literal["superseded", "apart", "kept"]
    """`runs prune` deletes the first kind, with `--apart` the second too, and never the third."""


def record_request(folder: Path, experiments: Sequence[Experiment]) -> None:
    """A run that is reused stays as it is, so only this says which results are the latest."""
    with locked(folder / REQUESTS):
        requests: Requests = {}
        with suppress(HarnessError):  # A damaged file has nothing to keep.
            requests = _read_requests(folder)
        # The clock of a machine that did a run may be ahead of this one's.
        times = [run.time for each in experiments for run in each.runs]
        now = 1 + max([time.time_ns(), *times, *(then for then, _ in requests.values())])
        for each in experiments:
            _, seeds = requests.get(key := each.description.experiment, (0, []))
            requests[key] = now, sorted({*seeds, each.seeds})
        write_checked(folder / REQUESTS, {"experiments": requests})


def _read_requests(folder: Path) -> Requests:
    if not (folder / REQUESTS).is_file():
        return {}
    return read_stored(folder / REQUESTS, dict[str, Requests], checked=True).get("experiments", {})


def _read_experiments(folder: Path, progress: Progress) -> list[Experiment]:
    """In the order in which they were first asked for."""
    store, requests = ResultStore(folder, progress), _read_requests(folder)
    results = sorted(filter(None, map(store.load, store.fingerprints())), key=lambda run: run.time)
    groups: dict[str, list[Result]] = {key: [] for key in requests}
    for result in results:
        for own in result.descriptions:
            groups.setdefault(own.experiment, []).append(replace(result, descriptions=[own]))
    experiments = migrations.old_experiments(
        [result for result in results if not result.descriptions],
        folder / BOARD,
        lambda path: read_board(path, LeaderboardData),
        progress,
    )
    return experiments + [_experiment(runs, requests.get(k)) for k, runs in groups.items() if runs]


def _experiment(runs: Sequence[Result], request: tuple[int, list[int]] | None) -> Experiment:
    """Its cell has the most seeds that a command asked for and got, so it hides no failed seed."""
    newest, (requested, asked) = runs[-1], request or (None, [])
    counts = {*asked, *(run.seeds_asked for run in runs)}
    cells = {seeds: make_cell(newest.descriptions[0], runs, seeds) for seeds in counts}
    seeds = max(cells, key=lambda seeds: (cells[seeds].status == "complete", seeds))
    return Experiment(
        description=newest.descriptions[0],
        cell=cells[seeds],
        runs=sorted(runs, key=lambda run: run.seed),
        seeds=seeds,
        time=max(newest.time, requested or 0),
        requested=requested,
    )


class Folder:
    """The experiments in an `--out` folder, divided into the `shown` and the `excluded`."""

    def __init__(self, path: Path, progress: Progress) -> None:
        self.path, self._experiments = path, _read_experiments(path, progress)
        self._last = max((each.requested or 0 for each in self._experiments), default=0)
        self.shown: list[Experiment] = []
        ranked = sorted(self._experiments, key=_rank)[::-1]
        for each in ranked:
            if each.cell.runs and not self._conflicts(each):
                self.shown.append(each)
        in_table = _fingerprints(self.shown)
        self.excluded = [self._exclude(e) for e in ranked if _fingerprints([e]) - in_table]
        rows = [(each.cell.row, each.cell.task) for each in self._experiments]
        self.shown.sort(key=lambda each: (rows.index((each.cell.row, each.cell.task)), _time(each)))

    def _conflicts(self, new: Experiment) -> dict[Experiment, str]:
        peers = (old for old in self.shown if old.cell.task == new.cell.task)
        return {old: reason for old in peers if (reason := _conflict(new, old))}

    def _exclude(self, new: Experiment) -> Excluded:
        conflicts = self._conflicts(new)
        twins = [old for old in conflicts if _is_same_row(old, new)]
        rivals = [old for old in twins or conflicts if old.cell.status == "complete"]
        covering = [old for old in rivals if _size(old).covers(_size(new))]
        reason = conflicts[(twins or [*conflicts])[0]] if conflicts else ""
        has_other_code = _OTHER_CODE in conflicts.values()
        if not new.cell.runs:
            reason = "its command did not finish a seed, so run that command again"
        elif any(_size(old).rank > _size(new).rank for old in rivals):
            reason += ", and it is the smaller experiment"
        if new.requested == self._last:
            return Excluded(new, reason, "kept")
        if any(_is_later(old, new) for old in covering):
            return Excluded(new, reason, "superseded" if twins and has_other_code else "apart")
        # It came after the table's, so it stays if its code is newer or its command did not end.
        has_ended = new.cell.status == "complete" and new.requested and new.requested == new.time
        is_trial = covering and has_ended and not has_other_code
        return Excluded(new, reason, "apart" if is_trial else "kept")

    def column(self, shown: Experiment) -> TaskColumn | None:
        """The latest description of the examples that it scored, with their clusters and groups."""
        for each in sorted(self._experiments, key=_time)[::-1]:
            column, is_same_task = each.description.column, each.cell.task == shown.cell.task
            if is_same_task and column.gold and not differing(_scoring(each), _scoring(shown)):
                return column
        return None

    def is_outdated(self, shown: Experiment) -> bool:
        """Whether its code or data had changed by a later command, which is too small to show."""
        return any(
            _is_later(other, shown) and differing(_versions(other), _versions(shown))
            for other, _, _ in self.excluded
            if _is_same_row(other, shown)
        )

    def deletable(self, states: Collection[str]) -> list[tuple[Excluded, set[str]]]:
        """The experiments in these states, each with those of its runs that no other one needs."""
        staying = [each.experiment for each in self.excluded if each.state not in states]
        taken, chosen = _fingerprints([*self.shown, *staying]), []
        for each in self.excluded:
            if runs := _fingerprints([each.experiment]) - taken:
                chosen.append((each, runs))
                taken |= runs
        return chosen

    def delete(self, runs: Collection[str]) -> None:
        """With them go their cells' texts."""
        store = ResultStore(self.path, Progress())
        for fingerprint in runs:
            store.path(fingerprint).unlink()
        for each in self._experiments:
            if any(run in runs for run in each.cell.runs):
                texts_path(self.path, each.cell.key).unlink(missing_ok=True)
        migrations.discard_boards_without_runs(self.path)


def whole_table(kind: type[Board], path: Path, data_dir: Path | None) -> Board:
    """The table of `report --all`."""
    if not path.is_dir():
        raise HarnessError(f"{path} is not a folder. --all takes the --out of `harness compare`.")
    folder, columns = Folder(path, progress := LoggedProgress()), {}
    for task, each in {each.cell.task: each for each in folder.shown}.items():
        if column := folder.column(each) or migrations.find_column(each, data_dir, progress):
            columns[task] = column
    shown = [
        replace(each, cell=with_notes(each.cell, [_OUTDATED])) if folder.is_outdated(each) else each
        for each in sorted(folder.shown, key=lambda each: each.cell.method != BASELINE)
        if each.cell.task in columns
    ]
    if not shown:
        raise HarnessError(f"{path} has nothing to show. Give the --out of a `harness compare`.")
    return replace(make_table(kind, shown, columns, read_changes(path)), folders=[path.resolve()])


def left_out(board: LeaderboardData) -> Iterator[str]:
    """Describe the stored results that are missing from this table."""
    in_table = {run for cell in board.cells for run in cell.runs}
    for path in board.folders:
        if in_table.issuperset(ResultStore(path, Progress()).fingerprints()):
            continue
        try:
            folder = Folder(path, LoggedProgress())
        except HarnessError as error:  # As from a later release's run. The table itself is sound.
            yield f"warning: cannot tell what else {path} holds. {error}"
            continue
        if others := [each for each in folder.shown if not in_table.issuperset(each.cell.runs)]:
            names = [f"{each.cell.method} on {each.cell.task}" for each in others[:_LISTED]]
            more = f", and {len(others) - _LISTED} more" if len(others) > _LISTED else ""
            unlabelled = sorted({each.cell.task for each in others if not folder.column(each)})
            needs = f", given the data of {', '.join(unlabelled)}" if unlabelled else ""
            yield (
                f"{path} also holds {', '.join(names)}{more}. "
                f"`harness report --all` shows them{needs}."
            )
        for each, reason, _ in [e for e in folder.excluded if e.state != "superseded"][:_LISTED]:
            yield f"{each.cell.row} on {each.cell.task} is left out of `report --all`: {reason}."
        if folder.excluded:
            superseded = sum(each.state == "superseded" for each in folder.excluded)
            yield (
                f"In all, `report --all` leaves out {count(len(folder.excluded), 'cell')} of "
                f"{path}{f', {superseded} of them superseded' if superseded else ''}. "
                "`harness runs list` shows them."
            )


class _Size(NamedTuple):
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

    def covers(self, other: "_Size") -> bool:
        return all(mine >= theirs for mine, theirs in zip(self, other, strict=True))


def _size(each: Experiment) -> _Size:
    cell, sample = each.cell, each.description.sample
    return _Size(
        examples=sys.maxsize if sample is None else sample,
        epochs=cell.settings["epochs"],
        seeds=sys.maxsize if cell.deterministic else len(cell.seeds),
        runs_per_seed=len(cell.selection.get("grid") or [0]) * cell.settings.get("folds", 1),
        max_length=each.runs[0].max_length,
    )


def _rank(each: Experiment) -> tuple[object, ...]:
    return each.cell.status == "complete", _size(each).rank, _core(each), _time(each)


def _core(each: Experiment) -> int:
    return int(each.runs[0].identity["numerics"])


def _time(each: Experiment) -> int:
    return each.time or 0


def _is_later(first: Experiment, second: Experiment) -> bool:
    """What a newer harness made counts as later, even if an older one ran last."""
    if _core(first) != _core(second):
        return _core(first) > _core(second)
    return second.time is not None and _time(first) > second.time


def _fingerprints(experiments: Sequence[Experiment]) -> set[str]:
    return {run.fingerprint for each in experiments for run in each.runs}


def _is_same_row(first: Experiment, second: Experiment) -> bool:
    """With other knowledge or another kind of query, a method is another row."""
    a, b = first.cell, second.cell
    sources = {tuple(each.runs[0].identity["knowledge"]) for each in (first, second)} - {()}
    same_query = a.settings.get("query") == b.settings.get("query")
    return (a.row, a.task) == (b.row, b.task) and len(sources) < 2 and same_query


def _conflict(new: Experiment, old: Experiment) -> str | None:
    """Why two experiments on one task cannot share a table, if they cannot."""
    a, b = new.cell, old.cell
    is_twin = _is_same_row(new, old)
    is_one_method = is_twin or is_control_of(a, b) or is_control_of(b, a)
    views = [_scoring]
    if a.model == b.model:
        views += [_training, _options, _code] if is_one_method else [_training]
    for view in views:
        for name, mine, theirs in differing(view(new), view(old)):
            if view is _code:
                return _OTHER_CODE
            if _DIGEST.search(f"{mine} {theirs}"):
                return f"it has other {name}"
            return f"its {name} is {spell(mine)}, and the table's is {spell(theirs)}"
    if a.model == b.model and _core(new) != _core(old):
        return _OTHER_CODE
    return "the table has that row from other inputs" if is_twin else None


def _scoring(each: Experiment) -> Mapping[str, object]:
    """What all the rows on a task share."""
    column = each.description.column
    return {
        "number of folds": each.cell.settings.get("folds"),
        "scored examples": column.digest,
        "scoring by fold": column.by_fold,
    }


def _training(each: Experiment) -> Mapping[str, object]:
    """What a row shares with its model's baseline."""
    cell, identity, shared = each.cell, each.runs[0].identity, shared_settings(each.cell)
    if weights := cell.digests.get(cell.model) or (not cell.stages and identity["weights"]):
        shared["model files"] = weights
    shared |= {"device": identity["device"]["kind"], "precision": identity["device"]["precision"]}
    shared["token budget"] = identity["token_budget"]
    if cell.settings["epochs"]:
        shared["training examples"] = identity["train"][0]
        shared["validation examples or metrics"] = identity["selecting"]
    return shared


def _options(each: Experiment) -> Mapping[str, object]:
    """What a row shares with its controls."""
    cell, identity = each.cell, each.runs[0].identity
    shared: dict[str, object] = {"data of other tasks": identity["other_tasks"]}
    for name, listed, part in (
        (cell.injector, cell.options, identity["injector"]),
        (cell.retriever, cell.retriever_options, identity["retriever"]),
    ):
        # The cell has every option, and the run has the content of one that names a file.
        options = {**listed, **part["options"]} if part else {}
        shared |= {f"{name}.{option}": value for option, value in options.items()}
    return shared


def _code(each: Experiment) -> Mapping[str, object]:
    identity = each.runs[0].identity
    return {
        part: identity[part] for part in ("numerics", "injector", "retriever") if identity[part]
    }


def _versions(each: Experiment) -> Mapping[str, object]:
    """Its code and its data, each under the settings that choose it."""
    cell, column = each.cell, each.description.column
    scored = f"{column.split} {column.fold_count}"
    trained = [cell.trained_on, cell.selection.get("on"), each.description.sample]
    return {
        "harness": _core(each),
        f"plugins with {cell.options} {cell.retriever_options}": _code(each),
        scored: column.digest,
        f"{scored} {trained} {cell.settings['epochs'] > 0}": each.runs[0].identity["train"][0],
    }
