"""The batches that every contender of a benchmark trains on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness import Example
from harness._plan.inputs import Inputs
from harness._plan.presets import Schedule
from harness._run.batches import plan_batches
from harness._run.retrieval import Retrieval

MAX_LENGTH, DESCRIPTION_LENGTH = 128, 24


class Case(NamedTuple):
    example: Example
    knowledge: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Workload:
    method: str
    model: Path
    device: str
    batches: Sequence[Sequence[Case]]
    """The first warms up, and the rest are timed."""

    @property
    def schedule(self) -> Schedule:
        size = len(self.batches[0])
        return Schedule(epochs=1, learning_rate=2e-5, batch_size=size, max_length=MAX_LENGTH)

    def unshuffled(self) -> list[Case]:
        """The cases in the order that the trainer's shuffle for seed 0 turns into `batches`."""
        cases = [case for batch in self.batches for case in batch]
        order = np.concatenate(list(plan_batches(len(cases), self.schedule, 0)))
        return [cases[place] for place in order.argsort()]


def rte_cases(inputs: Inputs, retrieval: Retrieval, cap: int) -> list[Case]:
    examples = inputs.split("rte", "train").items
    hits = retrieval.hits([example.query for example in examples], "RTE")
    return [
        Case(one, [retrieval.entries[hit.entry].text for hit in hits.best(i, one.query, 0, cap)])
        for i, one in enumerate(examples)
    ]


def typical_batches(cases: Sequence[Case], size: int, steps: int) -> list[list[Case]]:
    """A random batch to warm up on, and then a sample spread evenly from light cases to heavy.

    A few random batches could hold half or twice the usual number of descriptions.
    """
    ranked = sorted(cases, key=lambda case: (1 + len(case.knowledge)) * len(case.example.query))
    count, random = size * steps, np.random.default_rng(0)
    timed = random.permutation(((np.arange(count) + 0.5) * len(ranked) / count).astype(int))
    chosen = np.concatenate([random.choice(len(ranked), size), timed]).reshape(-1, size)
    return [[ranked[index] for index in batch] for batch in chosen]
