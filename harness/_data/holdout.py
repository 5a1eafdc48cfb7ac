"""Holds examples out of training: to choose settings on, or to score where there is no dev file."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._contracts.tasks import Example
from .._errors import HarnessError
from .._hashing import derive_seed
from .load import Loaded

_SELECTING_SHARE, _MOST = 0.1, 2_000


def hold_out(split: Loaded[Example]) -> tuple[Loaded[Example], Loaded[Example]]:
    """The rest, and a slice to choose settings on, so that the scored split never is."""
    rest, held = divide_clusters(split.items, _SELECTING_SHARE, "holdout", split.title)
    return replace(split, items=rest), replace(split, items=held, title=f"{split.title} slice")


def divide_clusters(
    examples: Sequence[Example], share: float, purpose: str, title: str
) -> tuple[list[Example], list[Example]]:
    """The rest, and about that share. It is the same for every row and seed."""
    clusters: dict[str, list[int]] = {}
    for index, example in enumerate(examples):
        # By the first text, since pairs that share a premise are nearly copies.
        name = example.text if example.cluster is None else example.cluster
        clusters.setdefault(name, []).append(index)
    if len(clusters) < 2:
        raise HarnessError(f"{title} is too small to hold a slice out. Give it more examples.")
    members, held = list(clusters.values()), set[int]()
    for cluster in np.random.default_rng(derive_seed(0, purpose)).permutation(len(members))[1:]:
        held.update(members[cluster])
        if len(held) >= min(_MOST, share * len(examples)):
            break
    rest = [example for index, example in enumerate(examples) if index not in held]
    return rest, [examples[index] for index in sorted(held)]
