"""A task's column of a leaderboard."""

from dataclasses import replace

from .._contracts.hashing import digest
from .._contracts.results import TaskColumn
from .._contracts.tasks import Example, Task
from .._data.load import Loaded
from .._data.splits import Fold, cluster_members
from .._plan.letters import best_constant
from .chance import with_chance
from .scores import group_members


def make_column(
    task: Task, split: str, scored: Loaded[Example], fold: Fold | None = None
) -> TaskColumn:
    """Under cross-validation, `scored` has the examples of all the folds."""
    examples = scored.items
    groups = [example.group for example in examples]
    # Numbered, since a cluster's name may be text from the data.
    members = cluster_members(examples, by_first_text=False)
    numbers = {index: number for number, own in enumerate(members) for index in own}
    clusters = [numbers[index] for index in range(len(examples))]
    column = TaskColumn(
        title=task.title,
        shape=task.shape,
        metrics=task.metrics,
        labels=task.labels,
        split="+".join(fold.splits) if fold else split,
        digest=digest([scored.digest, fold.assignment]) if fold else scored.digest,
        gold=[example.label for example in examples if example.label is not None],
        groups=groups if any(groups) else None,
        clusters=clusters if len(members) < len(examples) else None,
        folds=fold.assignment if fold else None,
        by_fold=fold is not None,
    )
    column = with_chance(column, [len(example.choices) for example in examples])
    if (constant := best_constant(task.prompt, examples)) is None:
        return column
    by_group = {
        group: best_constant(task.prompt, [examples[index] for index in own]) or 0
        for group, own in group_members(column).items()
    }
    return replace(column, chance=constant, group_chance=by_group)
