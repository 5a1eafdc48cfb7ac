"""Holds examples out of training: for validation, or to score where there is no dev file."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed
from .._contracts.tasks import Example
from .load import Loaded

_VALIDATION_SHARE, _MOST = 0.1, 2_000


def hold_out(split: Loaded[Example]) -> tuple[Loaded[Example], Loaded[Example]]:
    """The training set and a validation set, so that nothing is tuned on the scored split."""
    rest, held_out = divide_clusters(split.items, _VALIDATION_SHARE, "holdout", split.title)
    return replace(split, items=rest), replace(
        split, items=held_out, title=f"{split.title} (validation part)"
    )


def divide_clusters(
    examples: Sequence[Example], share: float, purpose: str, title: str
) -> tuple[list[Example], list[Example]]:
    """The remaining examples, and about that share of them. Every row and seed gets the same."""
    members, held_out = cluster_members(examples), set[int]()
    if len(members) < 2:
        raise HarnessError(f"{title} is too small to hold examples out. Give it more examples.")
    for cluster in np.random.default_rng(derive_seed(0, purpose)).permutation(len(members))[1:]:
        held_out.update(members[cluster])
        if len(held_out) >= min(_MOST, share * len(examples)):
            break
    rest = [example for index, example in enumerate(examples) if index not in held_out]
    return rest, [examples[index] for index in sorted(held_out)]


def cluster_members(examples: Sequence[Example]) -> list[list[int]]:
    """The examples that must stay on the same side of a split."""
    clusters: dict[str, list[int]] = {}
    for index, example in enumerate(examples):
        # By the first text, since pairs that share a premise are nearly copies.
        name = example.text if example.cluster is None else example.cluster
        clusters.setdefault(name, []).append(index)
    return list(clusters.values())
