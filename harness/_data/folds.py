"""Divides a task's labelled examples into the folds of a cross-validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed
from .._contracts.tasks import Example, Shape, Task
from .copies import cluster_members
from .load import Loaded


@dataclass(frozen=True, kw_only=True)
class Fold:
    """One round of a cross-validation: it scores its own examples, and trains on all the others."""

    number: int
    """From 0."""
    count: int
    pool: Loaded[Example]
    """All the labelled examples, split after split."""
    splits: Sequence[str]
    assignment: Sequence[int]
    """The fold that scores each of them."""
    members: Sequence[int]
    """Where the scored examples are in the pool."""
    train: Loaded[Example]
    scored: Loaded[Example]


def make_folds(task: Task, splits: Mapping[str, Loaded[Example]], count: int) -> list[Fold]:
    """They depend on the examples alone, so every row and seed gets the same."""
    examples = [example for split in splits.values() for example in split.items]
    caveats = [caveat for split in splits.values() for caveat in split.caveats]
    pool = Loaded(task.title, examples, {}, len(examples), None, list(dict.fromkeys(caveats)))
    fold_of = _deal(task, examples, count)

    def part(title: str, chosen: Sequence[int]) -> Loaded[Example]:
        return replace(pool, title=title, items=[examples[index] for index in chosen])

    return [
        Fold(
            number=number,
            count=count,
            pool=pool,
            splits=list(splits),
            assignment=fold_of,
            members=(members := [i for i, fold in enumerate(fold_of) if fold == number]),
            train=part(
                f"{task.title} without a fold",
                [i for i, fold in enumerate(fold_of) if fold != number],
            ),
            scored=part(f"{task.title} fold {number + 1}", members),
        )
        for number in range(count)
    ]


def _deal(task: Task, examples: Sequence[Example], count: int) -> list[int]:
    """Each example's fold. Clusters stay whole, and classes are spread evenly."""
    clusters = cluster_members(examples)
    if len(clusters) < 2 * count:
        raise HarnessError(
            f"{task.title} has only {len(clusters)} independent examples or passages, and each "
            f"fold needs two. Lower --folds from {count}."
        )
    order = np.random.default_rng(derive_seed(0, "folds")).permutation(len(clusters))
    stratified = task.shape is Shape.CLASSIFICATION
    classes = [int(example.label or 0) if stratified else 0 for example in examples]
    sizes, fold_of = np.zeros((count, max(classes) + 1), int), [0] * len(examples)
    # The largest first, so that the small ones can even the folds out.
    for members in sorted((clusters[i] for i in order), key=len, reverse=True):
        fold = int(np.lexsort((sizes.sum(1), sizes[:, classes[members[0]]]))[0])
        for index in members:
            fold_of[index] = fold
            sizes[fold, classes[index]] += 1
    return fold_of
