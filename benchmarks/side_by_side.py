"""Times the product and a peer step by step in turn, so that a shared machine treats both alike."""

import pickle
import random
import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from contenders import product
from first_release import released
from isolation import Stepped
from peers import tuned_trainer
from workload import Workload

Start = Callable[..., Stepped]
"""Starts a loop with its arguments: the peer's first, and then the product's."""


class Timing(NamedTuple):
    seconds: float
    """Per step."""
    peak_memory: int


def beside_trainer(work: Workload, precision: str, start: Start = Stepped) -> tuple[Timing, Timing]:
    """The peer's and the product's. The product has the same examples, in random batches."""
    warm_up, *timed = work.batches
    cases, size = [case for batch in timed for case in batch], len(warm_up)
    random.Random(0).shuffle(cases)
    shuffled = [cases[first : first + size] for first in range(0, len(cases), size)]
    with start(tuned_trainer, work, precision) as peer:
        return _in_turn(peer, replace(work, batches=[warm_up, *shuffled]), precision, start)


def beside_release(
    work: Workload, precision: str, path: list[str], start: Start = Stepped
) -> tuple[Timing, Timing]:
    with start(released, path, pickle.dumps(work), precision) as peer:
        return _in_turn(peer, work, precision, start)


def _in_turn(peer: Stepped, work: Workload, precision: str, start: Start) -> tuple[Timing, Timing]:
    with start(product, work, precision) as ours:
        for _ in work.batches:
            peer.step()
            ours.step()
    first, second = (Timing(statistics.mean(s.seconds[1:]), s.peak_memory) for s in (peer, ours))
    return first, second
