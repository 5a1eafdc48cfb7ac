"""Holds examples out of training: for validation, or to score where there is no dev file."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed
from .._contracts.tasks import Example
from .copies import cluster_members, content
from .load import Loaded

_VALIDATION_SHARE, _LARGEST_SHARE, _MOST = 0.1, 1 / 3, 2_000
_WANTED, _LEAST = 50, 30
"""A smaller validation set would choose by luck."""


def hold_out(split: Loaded[Example]) -> tuple[Loaded[Example], Loaded[Example]]:
    """The training set and a validation set, so that nothing is tuned on the scored split."""
    share = max(_VALIDATION_SHARE, min(_LARGEST_SHARE, _WANTED / _distinct(split)))
    rest, held_out = divide_clusters(split.items, share, "holdout", split.title)
    return replace(split, items=rest), replace(
        split, items=held_out, dropped={}, title=f"{split.title} (validation part)"
    )


def _distinct(split: Loaded[Example]) -> int:
    return len(set(map(content, split.items)))


def check_validation(validation: Loaded[Example]) -> None:
    if (count := _distinct(validation)) < _LEAST:
        raise HarnessError(
            f"{validation.title} has {count} different examples, and it takes {_LEAST} to "
            f"choose an epoch or settings by more than luck. Train on {3 * _LEAST} examples or "
            "more with --select holdout, or give one --lr and one --batch-size with "
            "--select last."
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
