"""A synthetic task that only knowledge can solve.

Each example has a made-up verb of its own. One of the verb's descriptions says how others feel
about it, which settles the label; the rest, and the text, say nothing about the label.
"""

import random
from collections.abc import Iterator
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
    "As a result, PersonX wants": ("to eat lunch", "to go home", "to read", "to sit down"),
}


@dataclass(frozen=True)
class _Case:
    example: Example
    entries: list[Entry]


@cache
def _cases(seed: int) -> list[_Case]:
    # Only `random()` is drawn from: it alone gives the same numbers in every Python version.
    draw = random.Random(seed).random

    def pick(options: tuple[str, ...]) -> str:
        return options[int(draw() * len(options))]

    syllables = [consonant + vowel for consonant, vowel in product("dgmprvz", "aou")]
    verbs = sorted(
        ("".join(parts) + "ks" for parts in product(syllables, repeat=3)), key=lambda _: draw()
    )
    cases = []
    for number, verb in enumerate(verbs[: TRAIN + DEV]):
        label = number % 2
        doer = pick(_NAMES)
        other = pick(tuple(name for name in _NAMES if name != doer))
        facts = [f"As a result, others feel {pick(_FEELINGS[label])}"]
        facts += [f"{opening} {pick(endings)}" for opening, endings in _DISTRACTORS.items()]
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
        "quick": Settings(epochs=6, batch_size=16),
        "standard": Settings(epochs=6, batch_size=16),
    },
    knowledge="probe",
    note="The probe is synthetic: it shows whether knowledge reaches the model. Chance is 50%.",
)

KNOWLEDGE = KnowledgeSource(
    title="the probe's synthetic knowledge", data=Data(origins=(Generated(_entries),))
)
