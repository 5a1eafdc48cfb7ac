"""Prompts in which a decoder answers with a letter, where one letter must not be enough."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from .._contracts.prompts import Prompt, fields_of
from .._contracts.tasks import Example

_UNEVEN = 0.05
"""How far the commonest place of the right answer may beat a guess before it matters."""


def must_shuffle(prompt: Prompt | None, examples: Sequence[Example]) -> bool:
    """An even data set keeps its order, which other tools use and "all of the above" needs."""
    return "lettered_choices" in _fields(prompt) and _best_place(examples) is not None


def best_letter(prompt: Prompt | None, examples: Sequence[Example]) -> float | None:
    """What one letter scores, if that beats a guess and the letters are in the data's own text."""
    fields = _fields(prompt)
    return (
        _best_place(examples) if "letter" in fields and "lettered_choices" not in fields else None
    )


def _best_place(examples: Sequence[Example]) -> float | None:
    best = max(Counter(example.label for example in examples).values()) / len(examples)
    guess = fmean(1 / max(1, len(example.choices)) for example in examples)
    return best if best > guess + _UNEVEN else None


def _fields(prompt: Prompt | None) -> set[str]:
    return fields_of(prompt.context) | fields_of(prompt.continuation) if prompt else set()
