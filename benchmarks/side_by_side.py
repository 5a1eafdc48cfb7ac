"""Times the product and a peer step by step in turn, so that a shared machine treats both alike."""

import random
import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from contenders import product
from isolation import Stepped
from peers import tuned_trainer
from workload import Workload

Start = Callable[..., Stepped]
"""Starts a loop with its arguments: the peer's first, and then the product's."""


class Timing(NamedTuple):
    seconds: float
    """Per step."""
    peak_memory: int


def alone(work: Workload, precision: str, start: Start = Stepped) -> Timing:
    """The product's, for a method that has no peer."""
    with start(product, work, precision) as ours:
        for _ in work.batches:
            ours.step()
    return _timing(ours)


def beside_trainer(work: Workload, precision: str, start: Start = Stepped) -> tuple[Timing, Timing]:
    """The peer's and the product's. The product has the same examples, in random batches."""
    warm_up, *timed = work.batches
    cases, size = [case for batch in timed for case in batch], len(warm_up)
    random.Random(0).shuffle(cases)
    shuffled = [cases[first : first + size] for first in range(0, len(cases), size)]
    own = replace(work, batches=[warm_up, *shuffled])
    with start(tuned_trainer, work, precision) as peer, start(product, own, precision) as ours:
        for _ in work.batches:
            peer.step()
            ours.step()
    return _timing(peer), _timing(ours)


def _timing(loop: Stepped) -> Timing:
    return Timing(statistics.mean(loop.seconds[1:]), loop.peak_memory)
