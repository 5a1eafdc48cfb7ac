"""Phrases that plans, progress messages and notes share."""

from collections.abc import Iterator, Sequence

from .._contracts.knowledge import Entry, Retriever
from .._contracts.results import count as count
from .._data.load import Loaded
from .._data.prepared import MANY, remembered
from .._plugins.options import Configured
from .presets import Schedule
from .run import Run


def describe_unreachable(retriever: Configured[Retriever], source: Loaded[Entry]) -> Iterator[str]:
    def find() -> dict[str, int]:
        return {why: int(n) for why, n in retriever.plugin.unreachable(source.items).items()}

    name = ["unreachable", retriever.identity, source.title]
    counts = find() if len(source.items) < MANY else remembered(name, source.digest, find)
    for reason, number in counts.items():
        yield (
            f"{retriever.name} can never match {number:,} of the {len(source.items):,} entries of "
            f"{source.title}, since {reason}."
        )


def describe_training(runs: Sequence[Run]) -> str:
    """The tasks that share one training, and its hyper-parameters if there is a grid."""
    tasks = " and ".join(dict.fromkeys(run.cell.task.title for run in runs))
    if fold := runs[0].fold:
        tasks += f", fold {fold.number + 1}"
    has_grid = len(runs[0].cell.grid) > 1
    return f"{tasks}, {describe_point(runs[0].schedule)}" if has_grid else tasks


def describe_grid(grid: Sequence[Schedule]) -> str:
    if not grid[0].epochs:
        return f"no fine-tuning, at most {grid[0].max_length} tokens"
    epochs, length = count(grid[0].epochs, "epoch"), grid[0].max_length
    return f"{epochs}, {describe_point(*grid)}, at most {length} tokens"


def describe_point(*points: Schedule) -> str:
    sizes = dict.fromkeys(str(point.batch_size) for point in points)
    return f"learning rate {describe_rates(points)}, batch {' or '.join(sizes)}"


def describe_rates(points: Sequence[Schedule]) -> str:
    return " or ".join(dict.fromkeys(f"{point.learning_rate:g}" for point in points))
