"""`harness.Leaderboard`. Its methods import what they need, so that `import harness` is quick."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._contracts.errors import HarnessError, printable
from .._contracts.metrics import METRICS, PLUGGED
from .._contracts.results import Cell, Difference, LeaderboardData, find_row
from .board_file import board_json, read_board
from .records import records

if TYPE_CHECKING:
    import pandas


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

        `data_dir` is read only for gold labels that no leaderboard in the folder has.
        """
        from .folder import all_boards

        first, *others = all_boards(Path(folder), Path(data_dir) if data_dir else None, Leaderboard)
        return first.merge(*others)

    def left_out(self) -> list[str]:
        """Describe the stored results that are missing from this table."""
        from .folder import left_out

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
            for line in records(cell, self.tasks[cell.task], groups, self.rival)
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

        from .predictions import prediction_records

        self._require_valid(self.cells)
        # As objects, or one regression would turn every class's number into a float.
        frame = pandas.DataFrame(prediction_records(self), dtype=object)
        mixed = [name for name in ("gold", "prediction") if len(self.tasks) > 1 and name in frame]
        return frame.infer_objects().assign(**{name: frame[name] for name in mixed})

    def render(self, format: str = "terminal") -> str:
        """The leaderboard as text, in any installed format."""
        from .._plugins.registry import Registry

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
        from .merging import merge

        _find_metrics((self, *others))
        for board in (self, *others):
            board._require_valid(board.cells)
        return merge([self, *others])

    def against(self, row: str) -> Leaderboard:
        """The same table, with every row also tested against this one, such as "concat + bm25"."""
        from .references import find_rival

        return replace(self, rival=find_rival(row, self.cells)).merge()

    def differences(
        self, pairs: Sequence[tuple[Cell | str, Cell | str]], task: str | None = None
    ) -> list[Difference]:
        """Test each pair's first cell minus its second. Both need a score on one of these tasks.

        A row's name stands for its cell on `task`, which a table of one task does not need.
        """
        from .assessment import differences
        from .references import find_pairs

        _find_metrics([self])
        cells = find_pairs(self, pairs, task)
        self._require_valid(cell for pair in cells for cell in pair)
        return differences(self.tasks, cells)

    def fault(self, cell: Cell) -> str | None:
        """How a cell contradicts itself, as one in an edited file may. None if it is sound."""
        from .consistency import find_fault

        return find_fault(cell, self.tasks[cell.task])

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


def _find_metrics(boards: Iterable[Leaderboard]) -> None:
    """A leaderboard that was only read has not looked for the plugins whose metrics it has."""
    from .._plugins.registry import Registry

    names = {name for board in boards for task in board.tasks.values() for name in task.metrics}
    if names - {*METRICS, *PLUGGED}:
        Registry.discover()
