"""The order in which a training meets its examples."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from .._contracts.hashing import derive_seed
from .._plan.presets import Schedule

Numbers = NDArray[np.integer]
Matches = Sequence[Numbers]
"""For each example, the entries that it retrieves."""

# Filling a batch looks at every example of a pool, so pools keep the time linear.
_BATCHES_PER_POOL = 128


def plan_batches(
    count: int, schedule: Schedule, seed: int, matches: Matches | None = None
) -> Iterator[Numbers]:
    """Each epoch has each example once. With `matches`, a batch's examples share descriptions."""
    size = schedule.batch_size
    for epoch in range(schedule.epochs):
        random = np.random.default_rng(derive_seed(seed, "order", epoch))
        if matches is None:
            yield from _chunks(random.permutation(count), size)
        else:
            yield from _sharing(matches, size, random)


def _chunks(order: Numbers, size: int) -> list[Numbers]:
    return [order[start : start + size] for start in range(0, len(order), size)]


def _sharing(matches: Matches, size: int, random: np.random.Generator) -> list[Numbers]:
    """After Cui and Chen (2023), with a greedy search in place of their spectral clustering."""
    uses = np.bincount(np.concatenate(matches))
    # Noise makes the pools differ between epochs.
    rank = np.argsort(np.argsort(-uses * random.uniform(1, 1.5, len(uses)), kind="stable"))
    alike = sorted(random.permutation(len(matches)), key=lambda i: sorted(rank[matches[i]]))
    batches = [
        batch
        for pool in _chunks(np.array(alike), _BATCHES_PER_POOL * size)
        for batch in _chunks(_gather(random.permutation(pool), matches, size), size)
    ]
    return [batches[index] for index in random.permutation(len(batches))]


def _gather(pool: Numbers, matches: Matches, size: int) -> Numbers:
    """The pool in batches. Each takes next the example whose descriptions it has the most of."""
    places: dict[int, list[int]] = {}
    for place, example in enumerate(pool):
        for entry in matches[example].tolist():
            places.setdefault(entry, []).append(place)
    users = {entry: np.array(examples) for entry, examples in places.items()}
    needed = np.array([max(1, len(matches[example])) for example in pool])

    order: list[int] = []
    while len(order) < len(pool):
        in_batch, covered = set[int](), np.zeros(len(pool))
        covered[order] = -np.inf
        for _ in range(min(size, len(pool) - len(order))):
            order.append(place := int(np.argmax(covered / needed)))
            covered[place] = -np.inf
            for entry in set(matches[pool[place]].tolist()) - in_batch:
                in_batch.add(entry)
                covered[users[entry]] += 1
    return pool[order]
