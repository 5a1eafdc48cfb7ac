"""Opens what earlier releases stored. It changes none of their files.

Their runs, of formats 1 and 2, do not describe themselves. A leaderboard that lists such a run
describes it, so `compare` keeps that leaderboard in OUT/tables before it writes its own. A run that
none lists gets what can be told from its identity, and its gold labels from the data set.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._contracts.errors import PREFIX, Caveat, HarnessError
from .._contracts.hashing import digest
from .._contracts.results import Cell, LeaderboardData, TaskColumn
from .._plugins.registry import Registry
from .._progress import Progress
from .._storage import write_text
from .cells import make_cell, with_notes
from .result import NO_RESULTS, Description, Experiment, Result

_TABLES = "tables"
_OLD_RUN = re.compile(rb'\{"format": [12],')
_UNMARKED = re.compile(f"(?!{PREFIX}).*( is (a partial|an altered) copy: |: --limit kept )")
_SAMPLE = 0.6
"""Where --limit is not recorded, a training set under this share of the largest is a sample."""
_REBUILT = Caveat(
    "rebuilt from stored runs of an earlier release, which do not have the notes and warnings "
    "about the data.",
    "rebuilt",
)
_OPTIMISTIC = Caveat(
    "the epoch was chosen on the scored examples, so the score is optimistic.", "selection"
)
_TIED = Caveat(
    "points of its grid tie in validation, and the comparison may have chosen another.", "selection"
)


def lacks_checksum(stored: Mapping[str, Any]) -> bool:
    """Runs and texts of format 1 have none."""
    return stored["format"] == 1 and "checksum" not in stored


def with_old_warnings(cell: Cell) -> Cell:
    """Early leaderboards have these as plain notes."""

    def marked(notes: Sequence[str]) -> list[str]:
        return [PREFIX + note if _UNMARKED.match(note) else note for note in notes]

    return replace(cell, notes=marked(cell.notes), method_notes=marked(cell.method_notes))


def unrecorded_settings(cell: Cell) -> Sequence[str]:
    """Those of its `shared_settings` that only a leaderboard recorded."""
    if not cell.settings.get("rebuilt"):
        return ()
    return "number of training examples", "prompt", "selection", "training task"


def keep_old_board(path: Path) -> None:
    """Copy a leaderboard that is about to be replaced, unless its runs can make it again."""
    with suppress(FileNotFoundError, ValueError, TypeError, KeyError):  # It is absent or damaged.
        if not all(map(_describes_itself, _run_files(path, path.parent))):
            text, kept = path.read_text("utf-8"), _kept_boards(path.parent)
            number = int(kept[-1].name[:6]) + 1 if kept else 1
            write_text(path.parent / _TABLES / f"{number:06}-{digest(text)[:12]}.json", text)


def discard_boards_without_runs(folder: Path) -> None:
    for path in _kept_boards(folder):
        with suppress(ValueError, TypeError, KeyError):
            if not any(file.is_file() for file in _run_files(path, folder)):
                path.unlink()


def _kept_boards(folder: Path) -> list[Path]:
    """The oldest first."""
    return sorted((folder / _TABLES).glob("[0-9]" * 6 + "-*.json"))


def _run_files(board: Path, folder: Path) -> list[Path]:
    cells = json.loads(board.read_bytes())["cells"]
    return [folder / "runs" / f"{run}.json" for cell in cells for run in cell["runs"]]


def _describes_itself(run: Path) -> bool:
    with suppress(OSError), run.open("rb") as file:
        return not _OLD_RUN.match(file.read(32))
    return False


def old_experiments(
    runs: Sequence[Result],
    latest: Path,
    read: Callable[[Path], LeaderboardData],
    progress: Progress,
) -> list[Experiment]:
    """Those of the runs that have no description. `latest` is the folder's leaderboard.json."""
    searches: dict[str, list[Result]] = {}
    for run in sorted(runs, key=lambda run: run.seed):
        searches.setdefault(_search(run), []).append(run)
    listed: list[Experiment] = []
    paths = [*_kept_boards(latest.parent), *filter(Path.is_file, [latest])] if runs else []
    for number, path in enumerate(paths, start=1):
        try:
            listed += _listed_in(read(path), number, searches)
        except HarnessError:
            if path == latest:
                raise
            progress.say(f"warning: {path} cannot be read, so only its runs count. Delete it.")
    # Several leaderboards can have the same cell.
    listed = list(
        {(each.cell.row, each.cell.task, each.cell.key): each for each in listed}.values()
    )

    known = {run.fingerprint for each in listed for run in each.runs}
    names = {digest(each.runs[0].identity["knowledge"]): each.cell.knowledge for each in listed}
    unlisted = [own for own in searches.values() if any(r.fingerprint not in known for r in own)]
    # The order of their files is all that is known of theirs, and a copy may have lost it.
    folder = latest.parent / "runs"
    unlisted.sort(key=lambda own: (folder / f"{own[0].fingerprint}.json").stat().st_mtime_ns)
    return [
        *(_rebuilt(own, runs, names.get(digest(own[0].identity["knowledge"]))) for own in unlisted),
        *listed,
    ]


def _search(run: Result) -> str:
    """The same for the runs that differ only in their seed, or in their point of one grid."""
    point = {"learning_rate": None, "batch_size": None} if run.identity["selecting"] else {}
    return digest({**run.identity, "schedule": run.identity["schedule"] | point})


def _listed_in(
    board: LeaderboardData, number: int, searches: Mapping[str, Sequence[Result]]
) -> Iterator[Experiment]:
    search_of = {run.fingerprint: key for key, runs in searches.items() for run in runs}
    for cell in board.cells:
        if not cell.runs or not all(run in search_of for run in cell.runs):
            continue
        points = cell.selection.get("grid") or [cell.settings]
        grid = [(point["learning_rate"], point["batch_size"]) for point in points]
        related = [r for key in {search_of[run]: 0 for run in cell.runs} for r in searches[key]]
        seeds = {run.seed for run in related if run.fingerprint in cell.runs}
        is_sample = any(": --limit kept " in note for note in cell.notes)
        description = Description(
            experiment=cell.key,
            cell=cell,
            column=board.tasks[cell.task],
            preset=board.preset,
            device=board.device,
            precision=board.precision,
            sample=cell.settings["train_examples"] if is_sample else None,
        )
        yield Experiment(
            description=description,
            cell=cell,
            runs=[run for run in related if run.point in grid and run.seed in seeds],
            seeds=len(board.seeds),
            time=number,
            requested=number,
        )


def _rebuilt(runs: Sequence[Result], every: Sequence[Result], knowledge: str | None) -> Experiment:
    """From the runs of one search, and the name of their knowledge if a leaderboard has it."""
    first, identity, seeds = runs[0], runs[0].identity, runs[-1].seed + 1
    most = max(_train_examples(run) for run in every if run.task == first.task)
    description = Description(
        experiment=_search(first),
        cell=_cell_of(first, knowledge),
        column=TaskColumn(
            title=first.task,
            shape=identity["shape"],
            metrics=(),
            labels=(),
            split="",
            digest=identity["scored"],
            gold=(),
            groups=None,
            clusters=None,
        ),
        preset="unrecorded",
        device=identity["device"]["kind"],
        precision=identity["device"]["precision"],
        grid=sorted({run.point for run in runs}),
        sample=size if (size := _train_examples(first)) < _SAMPLE * most else None,
        scored_title=first.task,
        validation_title="its validation examples",
    )
    runs = [replace(run, descriptions=[description]) for run in runs]
    # One fold makes no cell, and nothing says which other runs belong with it.
    cell = make_cell(description, [] if "fold" in identity else runs, seeds)
    scores = [point["score"] or 0 for point in cell.selection.get("grid", ())]
    notes = [_REBUILT, *([_TIED] if scores.count(max(scores, default=0)) > 1 else [])]
    if identity["selecting"] and identity["selecting"][0] == identity["scored"]:
        notes.append(_OPTIMISTIC)
    cell = replace(with_notes(cell, notes), stages=first.stages)  # All seeds shared their stages.
    return Experiment(description=description, cell=cell, runs=runs, seeds=seeds)


def _train_examples(run: Result) -> int:
    """Its steps give their number to within a batch."""
    schedule = run.identity["schedule"]
    return int(len(run.losses) * schedule["batch_size"] / (schedule["epochs"] or 1))


def _cell_of(run: Result, knowledge: str | None) -> Cell:
    identity, sources = run.identity, run.identity["knowledge"]
    method, _, model = run.row.rpartition(" @ ")
    injector, retriever = (re.split("[ :]", part)[0] for part in method.partition(" + ")[::2])
    settings = {**identity["schedule"], "batches": "shared" if identity["grouping"] else "random"}
    settings |= {"query": identity["query"]} if "query" in identity else {}
    settings |= {"folds": identity["fold"][1]} if "fold" in identity else {}
    return Cell(
        row=run.row,
        method=method,
        model=model,
        injector=injector,
        options=identity["injector"]["options"],
        retriever=retriever or None,
        retriever_options=identity["retriever"]["options"] if identity["retriever"] else {},
        knowledge=knowledge or "+".join(source[:8] for source in sources) or None,
        digests={f"Knowledge {source[:8]}": source for source in sources},
        control=identity["control"],
        task=run.task,
        shape=identity["shape"],
        trained_on=run.task,
        training=_search(run),
        settings=settings | {"rebuilt": True},
        selection={"grid": []} if identity["selecting"] else {},
        examples=len(run.predictions),
        notes=[],
        method_notes=[],
        **NO_RESULTS,
    )


def find_column(each: Experiment, data_dir: Path | None, progress: Progress) -> TaskColumn | None:
    """Of a rebuilt experiment, from the data set that it scored."""
    # The only place where results reach back to data, which such a run does not describe.
    from .._plan.inputs import Inputs
    from .._run.description import make_column

    inputs = Inputs(Registry.discover(), data_dir, Progress(), download=False)
    try:
        for split, scored in inputs.available_splits(each.cell.task).items():
            if scored.digest == each.description.column.digest:
                return make_column(inputs.task(each.cell.task), split, scored)
        raise HarnessError("The copy that is here has other examples.")
    except HarnessError as error:
        progress.say(
            f"warning: the runs on {each.cell.task} are left out, since they are from an earlier "
            f"release and no leaderboard has their gold labels. {error} Give --data-dir with the "
            "copy that they scored."
        )
    return None
