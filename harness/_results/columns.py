"""A task's column of a leaderboard."""

from .._contracts.hashing import digest
from .._contracts.results import TaskColumn
from .._contracts.tasks import Example, Task
from .._data.folds import Fold
from .._data.load import Loaded
from .chance import with_chance


def make_column(
    task: Task, split: str, scored: Loaded[Example], fold: Fold | None = None
) -> TaskColumn:
    """Under cross-validation, `scored` has the examples of all the folds."""
    examples = scored.items
    groups = [example.group for example in examples]
    # Numbered, since a cluster's name may be text from the data.
    numbers: dict[object, int] = {}
    names = [index if e.cluster is None else e.cluster for index, e in enumerate(examples)]
    clusters = [numbers.setdefault(name, len(numbers)) for name in names]
    column = TaskColumn(
        title=task.title,
        shape=task.shape,
        metrics=task.metrics,
        labels=task.labels,
        split="+".join(fold.splits) if fold else split,
        digest=digest([scored.digest, fold.assignment]) if fold else scored.digest,
        gold=[example.label for example in examples if example.label is not None],
        groups=groups if any(groups) else None,
        clusters=clusters if len(numbers) < len(examples) else None,
        folds=fold.assignment if fold else None,
    )
    return with_chance(column, [len(example.choices) for example in examples])
