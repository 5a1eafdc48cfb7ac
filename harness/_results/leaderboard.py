"""`harness.Leaderboard`, and the check that a cell's numbers follow from its predictions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .._contracts.answers import ANSWER_METRICS
from .._contracts.errors import HarnessError, printable, unknown
from .._contracts.metrics import METRICS, PLUGGED
from .._contracts.results import (
    NORMALISED,
    Cell,
    Difference,
    LeaderboardData,
    Score,
    TaskColumn,
    find_row,
)
from .._plugins.registry import Registry
from .assessment import best_against_best, differences
from .bootstrap import Bootstrap
from .files import board_json, read_board
from .folder import left_out, whole_table
from .predictions import prediction_records, score_records
from .resampled import cell_metric
from .scores import group_members, metric_names
from .tables import find_metrics, find_rival, merge

if TYPE_CHECKING:
    import pandas

_GRID_POINT = ("learning_rate", "batch_size", "runs", "train_seconds")


class Leaderboard(LeaderboardData):
    """The outcome of a comparison: a `Cell` for each method, model and task.

    Print it for the tables, or call `to_frame()` for a pandas frame.
    """

    @staticmethod
    def read(path: str | PathLike[str]) -> Leaderboard:
        """A leaderboard.json, or the folder that holds it, as it was stored."""
        return read_board(Path(path), Leaderboard)

    @staticmethod
    def read_all(
        folder: str | PathLike[str], data_dir: str | PathLike[str] | None = None
    ) -> Leaderboard:
        """One table of the results of every command into the folder, as far as they can share one.

        `data_dir` is read only for the gold labels of old runs that no leaderboard lists.
        """
        return whole_table(Leaderboard, Path(folder), Path(data_dir) if data_dir else None)

    def left_out(self) -> list[str]:
        """Describe the stored results that are missing from this table."""
        return list(map(printable, left_out(self)))

    def to_json(self) -> str:
        """The text of leaderboard.json."""
        return board_json(self)

    def records(self) -> list[dict[str, Any]]:
        """A flat dictionary for each cell and metric."""
        self._require_valid(self.cells)
        groups = sorted({group for cell in self.cells for group in cell.groups})
        return [
            line
            for cell in self.cells
            for line in score_records(cell, self.tasks[cell.task], groups, self.rival)
        ]

    def to_frame(self) -> pandas.DataFrame:
        """`records()` as a pandas frame."""
        import pandas

        return pandas.DataFrame(self.records())

    def predictions(self) -> pandas.DataFrame:
        """A line for each row, task, seed and example, with its gold answer and the prediction.

        From a folder, it also has the text, the probabilities and what was retrieved.
        """
        import pandas

        self._require_valid(self.cells)
        # As objects, or one regression would turn every class's number into a float.
        frame = pandas.DataFrame(prediction_records(self), dtype=object)
        mixed = [name for name in ("gold", "prediction") if len(self.tasks) > 1 and name in frame]
        return frame.infer_objects().assign(**{name: frame[name] for name in mixed})

    def render(self, format: str = "terminal") -> str:
        """The leaderboard as text, in any installed format."""
        self._require_valid(self.cells)
        return Registry.discover().formats[format].render(self)

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        return printable(f"<Leaderboard of {len(self.cells)} cells on {', '.join(self.tasks)}>")

    def _repr_html_(self) -> str:
        from markdown_it import MarkdownIt

        return str(MarkdownIt().enable("table").render(self.render("markdown")))

    def merge(self, *others: Leaderboard) -> Leaderboard:
        """One table of all the cells, with its statistics computed afresh."""
        for board in (self, *others):
            find_metrics(board.tasks.values())
            board._require_valid(board.cells)
        return merge([self, *others])

    def against(self, row: str) -> Leaderboard:
        """The same table, with every row also tested against this one, such as "concat + bm25"."""
        return replace(self, rival=find_rival(row, self.cells)).merge()

    def differences(
        self, pairs: Sequence[tuple[Cell | str, Cell | str]], task: str | None = None
    ) -> list[Difference]:
        """Test each pair's first cell minus its second. Both need a score on one of these tasks.

        A row's name stands for its cell on `task`, which a table of one task does not need.
        """
        find_metrics(self.tasks.values())
        cells = _find_pairs(self, pairs, task)
        self._require_valid(cell for pair in cells for cell in pair)
        return differences(self.tasks, cells)

    def best_against_best(self, first: Sequence[Cell], second: Sequence[Cell]) -> Difference:
        """The best of some cells minus the best of others, allowing for having picked both."""
        if not (first and second):
            raise HarnessError("Give one cell or more on each side.")
        find_metrics(self.tasks.values())
        _find_pairs(self, [(a, b) for a in first for b in second], None)
        self._require_valid([*first, *second])
        return best_against_best(self.tasks, first, second)

    def interval(self, cell: Cell) -> tuple[float, float] | None:
        """The 95% interval of a cell's score, over its seeds and examples, if it has a score."""
        find_metrics(self.tasks.values())
        if cell.score is None:
            return None
        return Bootstrap(self.tasks[cell.task], [cell]).interval(cell)

    def fault(self, cell: Cell) -> str | None:
        """How a cell contradicts itself, as one in an edited file may. None if it is sound."""
        column = self.tasks[cell.task]
        return _missing_part(cell, column) or _wrong_score(cell, column)

    def row(self, name: str) -> list[Cell]:
        """The cells of a method, such as "concat + bm25", or of "METHOD @ MODEL"."""
        found = find_row(name, [(cell.method, cell.row) for cell in self.cells])
        return [cell for cell in self.cells if found in (cell.method, cell.row)]

    def name(self, cell: Cell) -> str:
        """The cell's row, without the model if the table has only one."""
        return cell.method if all(other.model == cell.model for other in self.cells) else cell.row

    def _require_valid(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            if fault := self.fault(cell):
                raise HarnessError(
                    f"The leaderboard is damaged: {cell.row} on {cell.task} is not valid, since "
                    f"{fault}. `harness compare` writes it again."
                )


def _find_pairs(
    board: LeaderboardData, pairs: Sequence[tuple[Cell | str, Cell | str]], task: str | None
) -> list[tuple[Cell, Cell]]:
    """The cells that a caller means, who may give rows by their names."""
    found = []
    for pair in pairs:
        if isinstance(pair, str | Cell) or len(pair) != 2:
            raise HarnessError('Give a list of pairs, such as [("ok", "none")].')
        known = next((side.task for side in pair if isinstance(side, Cell)), task)
        first, second = (_find_cell(board, s, known) if isinstance(s, str) else s for s in pair)
        if first.task != second.task:
            raise HarnessError(
                f"One cell is on {first.task} and one on {second.task}. Pair others."
            )
        for cell in (first, second):
            if cell.score is None:
                raise HarnessError(f"{cell.row} has no score on {cell.task}. Leave that pair out.")
        found.append((first, second))
    return found


def _find_cell(board: LeaderboardData, name: str, task: str | None) -> Cell:
    if task is None and len(board.tasks) > 1:
        raise HarnessError(f"Say on which task, with task= one of {', '.join(board.tasks)}.")
    if task is not None and task not in board.tasks:
        raise unknown("task", task, board.tasks)
    cells = [cell for cell in board.cells if task in (None, cell.task)]
    row = find_row(name, [(cell.method, cell.row) for cell in cells])
    first, *others = [cell for cell in cells if row in (cell.method, cell.row)]
    if others:
        raise HarnessError(f"Several models have the row {row}. Give one, as in {first.row!r}.")
    return first


def _missing_part(cell: Cell, column: TaskColumn) -> str | None:
    metrics = set(metric_names(cell, column))
    if len(cell.seeds) != len(cell.predictions) or set(cell.metrics) != metrics:
        return "it lacks a seed's predictions, or a metric"
    if cell.status == "complete" and not cell.seeds:
        return "it has no seed"
    scored = [len(cell.example_scores.get(name, ())) for name in metrics & ANSWER_METRICS.keys()]
    if set(scored) - {len(cell.seeds)}:
        return "it lacks the scores of a seed's answers"
    every_seed = [*cell.predictions, *cell.normalised_predictions]
    every_seed += [seed for seeds in cell.example_scores.values() for seed in seeds]
    if any(len(predicted) != len(column.gold) for predicted in every_seed):
        return "it lacks predictions for some examples"
    groups = cell.groups
    if groups.keys() != group_members(column).keys() or any(
        scores.keys() != cell.metrics.keys() for scores in groups.values()
    ):
        return "it lacks the scores of a group"
    if {len(cell.recall), len(cell.answers_changed)} - {0, len(cell.seeds)}:
        return "it lacks a seed's recall, or its share of changed answers"
    if cell.seeds and not cell.cost.get("train_seconds"):
        return "it lacks its training time"
    if not all(
        _has_numbers(stage, ["seconds"]) and "fingerprint" in stage for stage in cell.stages
    ):
        return "a pretraining stage lacks its time or its fingerprint"
    if not all(_has_numbers(point, _GRID_POINT) for point in cell.selection.get("grid") or ()):
        return "a point of its grid lacks its settings or its time"
    if len(cell.losses.get("step", ())) != len(cell.losses.get("loss", ())):
        return "its loss curve is incomplete"
    return None


def _has_numbers(record: object, names: Sequence[str]) -> bool:
    return isinstance(record, Mapping) and all(
        isinstance(record.get(n), int | float) for n in names
    )


def _wrong_score(cell: Cell, column: TaskColumn) -> str | None:
    numbers = [x for score in cell.metrics.values() for x in (score.mean, score.sd, *score.scores)]
    numbers += [x for values in (*cell.predictions, *cell.cost.values()) for x in values]
    if not all(math.isfinite(x) for x in numbers if x is not None):
        return "a score, a cost or a prediction is NaN"
    parts = [("", cell.metrics, list(range(len(column.gold))))]
    parts += [(f" on {name}", cell.groups[name], m) for name, m in group_members(column).items()]
    for where, stored, members in parts:
        for name, score in stored.items():
            if name not in (*METRICS, *PLUGGED, NORMALISED, *cell.example_scores):
                continue  # A leaderboard opens without the plugin whose metric it has.
            again = cell_metric(column, cell, name, members)(np.ones((1, len(members)))).ravel()
            if not _agree(score, Score.over([None if np.isnan(x) else float(x) for x in again])):
                return f"its {name}{where} does not follow from its predictions"
    return None


def _agree(first: Score, second: Score) -> bool:
    a, b = (np.array([score.mean, score.sd, *score.scores], float) for score in (first, second))
    return a.shape == b.shape and np.allclose(a, b, atol=1e-6, equal_nan=True)
