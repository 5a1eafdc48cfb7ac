"""A synthetic task that only knowledge can solve.

Each example has a made-up verb of its own. One of the verb's descriptions says how others feel
about it, which settles the label; the rest, and the text, say nothing about the label.
"""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

from harness import Data, Entry, Example, Generated, KnowledgeSource, Settings, Shape, Task

SEED = 0
TRAIN, DEV = 1_000, 400

_NAMES = ("Anna", "Ben", "Clara", "David", "Emma", "Frank", "Grace", "Henry", "Laura", "Tom")
_FEELINGS = (
    ("angry", "annoyed", "hurt", "sad", "upset"),
    ("delighted", "glad", "grateful", "happy", "pleased"),
)
_DISTRACTORS = {
    "Before, PersonX needed": ("to find the keys", "to go outside", "to stand up", "to wake up"),
    "PersonX is seen as": ("busy", "quiet", "tall", "young"),
}


@dataclass(frozen=True)
class _Case:
    example: Example
    entries: list[Entry]


@cache
def _cases(seed: int) -> list[_Case]:
    draw = random.Random(seed).random

    def shuffled(options: Iterable[str]) -> list[str]:
        # Of Random's methods, only `random` gives the same numbers in every Python version.
        return sorted(options, key=lambda _: draw())

    syllables = [consonant + vowel for consonant, vowel in product("dgmprvz", "aou")]
    verbs = shuffled("".join(parts) + "ks" for parts in product(syllables, repeat=3))
    cases = []
    for number, verb in enumerate(verbs[: TRAIN + DEV]):
        label = number % 2
        doer, other, *_ = shuffled(_NAMES)
        # Four feelings, since one word barely moves a small model's first token.
        facts = ["As a result, others feel {}, {}, {} and {}".format(*shuffled(_FEELINGS[label]))]
        facts += [f"{opening} {shuffled(ends)[0]}" for opening, ends in _DISTRACTORS.items()]
        head = f"PersonX {verb} PersonY"
        cases.append(
            _Case(
                Example(f"{doer} {verb} {other}.", f"{other} likes it.", label=label),
                [Entry(f"{head}. {fact}.", head, event=True) for fact in facts],
            )
        )
    return cases


def _split(cases: slice) -> Data[Example]:
    return Data(origins=(Generated(lambda: (case.example for case in _cases(SEED)[cases])),))


def _entries() -> Iterator[Entry]:
    return (entry for case in _cases(SEED) for entry in case.entries)


TASK = Task(
    title="Probe (synthetic)",
    shape=Shape.CLASSIFICATION,
    labels=("false", "true"),
    metrics=("accuracy",),
    splits={"train": _split(slice(TRAIN)), "dev": _split(slice(TRAIN, None))},
    settings={
        # With noisier steps, [CLS] stops attending to ok's [k] before it has found a use for it.
        "quick": Settings(epochs=11, batch_size=32, learning_rate=1.5e-4),
        "standard": Settings(epochs=6, batch_size=16),
    },
    knowledge="probe",
    note="The probe is synthetic: it shows whether knowledge reaches the model. Chance is 50%.",
)

KNOWLEDGE = KnowledgeSource(
    title="the probe's synthetic knowledge", data=Data(origins=(Generated(_entries),))
)
