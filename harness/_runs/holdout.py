"""A slice of the training data to choose settings on, so that the scored split never is."""

from dataclasses import replace

import numpy as np

from .._contracts.tasks import Example
from .._data.load import Loaded
from .._errors import HarnessError
from .._hashing import derive_seed

_SHARE, _MOST = 0.1, 2_000


def hold_out(split: Loaded[Example]) -> tuple[Loaded[Example], Loaded[Example]]:
    """The rest, and the slice. It is the same for every row and seed, and parts no cluster."""
    clusters: dict[str, list[int]] = {}
    for index, example in enumerate(split.items):
        # By the first text, since pairs that share a premise are nearly copies.
        name = example.text if example.cluster is None else example.cluster
        clusters.setdefault(name, []).append(index)
    if len(clusters) < 2:
        raise HarnessError(
            f"{split.title} is too small to hold a slice out. Give more examples, or one setting "
            "and --select last."
        )
    members, held = list(clusters.values()), set[int]()
    for cluster in np.random.default_rng(derive_seed(0, "holdout")).permutation(len(members))[1:]:
        held.update(members[cluster])
        if len(held) >= min(_MOST, _SHARE * len(split.items)):
            break
    rest = [example for index, example in enumerate(split.items) if index not in held]
    slice_ = [split.items[index] for index in sorted(held)]
    return replace(split, items=rest), replace(split, items=slice_, title=f"{split.title} slice")
