"""Keeps one constant answer, such as the letter A, from looking like knowledge."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from .._contracts.tasks import Example, Prompt, candidate_order, fields_of

_UNEVEN = 0.05
"""How far the commonest place of the right answer may beat a guess before it matters."""
_EVEN, _TRIES = 0.01, 200


def must_shuffle(prompt: Prompt | None, examples: Sequence[Example]) -> bool:
    """An even data set keeps its order, which other tools use and "all of the above" needs."""
    if "lettered_choices" not in _fields(prompt):
        return False
    groups: dict[str | None, list[Example]] = {}
    for example in examples:
        groups.setdefault(example.group, []).append(example)
    # One of many small groups is uneven by luck, so a group must be three standard errors more so.
    return _excess(examples) > _UNEVEN or any(
        _excess(own) > _UNEVEN + 1.5 / len(own) ** 0.5 for own in groups.values()
    )


def even_shuffle(examples: Sequence[Example]) -> int:
    """A seed that spreads the right answers evenly, since any one may favour a letter by luck."""
    excess = {}
    for seed in range(1, 1 + _TRIES):
        places = (candidate_order(e, seed).index(int(e.label or 0)) for e in examples)
        excess[seed] = _excess([replace(e, label=p) for e, p in zip(examples, places, strict=True)])
        if excess[seed] <= _EVEN:
            break
    return min(excess, key=excess.__getitem__)


def best_constant(prompt: Prompt | None, examples: Sequence[Example]) -> float | None:
    """What one answer scores, where every example has the same ones and no shuffle can move them.

    That is so if all have the same candidates, or if the letters are in the data's own text.
    """
    fields = _fields(prompt)
    has_own_letters = "letter" in fields and "lettered_choices" not in fields
    if examples[0].choices and (has_own_letters or len({e.choices for e in examples}) == 1):
        return _best_place(examples)
    return None


def _best_place(examples: Sequence[Example]) -> float:
    return max(Counter(example.label for example in examples).values()) / len(examples)


def _excess(examples: Sequence[Example]) -> float:
    return _best_place(examples) - fmean(1 / max(1, len(e.choices)) for e in examples)


def _fields(prompt: Prompt | None) -> set[str]:
    return fields_of(prompt.context) | fields_of(prompt.continuation) if prompt else set()
