"""A comparison that is ready to execute."""

from collections.abc import Sequence
from dataclasses import dataclass

from .._plugins.registry import Registry
from .._progress import Progress
from .inputs import Inputs
from .loading import load_runs
from .plan import Plan
from .run import Run


@dataclass(frozen=True)
class Comparison:
    """A plan together with all its runs."""

    plan: Plan
    runs: Sequence[Sequence[Run]]
    """The runs of each of the plan's cells."""
    registry: Registry
    progress: Progress

    @property
    def first_runs(self) -> list[Run]:
        """One run per cell, which stands for what the cell's runs have in common."""
        return [runs[0] for runs in self.runs]

    def row_name(self, run: Run) -> str:
        several_models = len({cell.model for cell in self.plan.cells}) > 1
        return run.cell.row if several_models else run.cell.method.label


def load_comparison(plan: Plan, inputs: Inputs) -> Comparison:
    runs = [load_runs(plan, cell, inputs) for cell in plan.cells]
    return Comparison(plan, runs, inputs.registry, inputs.progress)
