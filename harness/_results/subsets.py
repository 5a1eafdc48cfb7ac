"""Scores and differences on each task of a leaderboard, and on each group of its examples."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from .._contracts.results import Cell, TaskColumn
from .bootstrap import Bootstrap
from .measured import Measured
from .scores import group_members


class Subsets:
    """Each subset of examples is resampled once, when it is first needed."""

    def __init__(self, tasks: Mapping[str, TaskColumn], cells: Sequence[Cell]) -> None:
        self.tasks, self._cells = tasks, cells
        self._members = {task: group_members(column) for task, column in tasks.items()}
        self._bootstraps: dict[tuple[str, str | None], Bootstrap] = {}

    def groups(self, task: str) -> list[str]:
        return list(self._members[task])

    def score(self, cell: Cell, group: str | None = None) -> float | None:
        """None if it is undefined, as a correlation can be on a small group."""
        if group is None or cell.score is None:
            return cell.score
        means = [cell.groups[group][name].mean for name in self.tasks[cell.task].metrics]
        return None if None in means else fmean(mean for mean in means if mean is not None)

    def difference(self, first: Cell, second: Cell, group: str | None = None) -> Measured:
        return self.bootstrap(first.task, group).difference(first, second)

    def bootstrap(self, task: str, group: str | None = None) -> Bootstrap:
        if (task, group) not in self._bootstraps:
            cells = [c for c in self._cells if c.task == task and self.score(c, group) is not None]
            members = self._members[task][group] if group else None
            self._bootstraps[task, group] = Bootstrap(self.tasks[task], cells, members)
        return self._bootstraps[task, group]
