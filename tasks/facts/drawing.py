"""What a draw of facts consists of: blocks of questions that only the facts can answer."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple, TypeVar

from .sources import Fact

Item = TypeVar("Item")

TRIES = 20
"""Bounds every search for a fact that fits a block, so that the work per fact is constant."""


class Block(NamedTuple):
    """Facts of one relation, each with another object, that are asked with the same candidates.

    Their questions differ in the subject alone, and each candidate is right once. So any rule that
    ignores the subject scores exactly chance.
    """

    facts: tuple[Fact, ...]
    spare: tuple[str, ...] = ()
    """Candidates that are never right. A balanced draw scores no block that has any."""

    @property
    def candidates(self) -> list[str]:
        return [*(fact.object for fact in self.facts), *self.spare]


@dataclass(frozen=True)
class Drawn:
    """No subject is in two of the four sets."""

    scored_new: Sequence[Block]
    training_new: Sequence[Block]
    """The knowledge states the facts of these two."""
    training_untouched: Sequence[Block]
    scored_untouched: Sequence[Block]
    unmatched: Sequence[Fact] = ()
    """A user's facts that fit no block."""
    inverses: Sequence[Fact] = ()
    """A user's facts that would give away their inverse, which is in another set."""


def draw(*purpose: object) -> int:
    """A random number for that purpose, which is the same in every version of Python."""
    return int.from_bytes(hashlib.sha256(repr(purpose).encode()).digest()[:8])


def shuffled(items: Iterable[Item], *purpose: object) -> list[Item]:
    return sorted(items, key=lambda item: draw(*purpose, item))


def take(subjects: Iterator[Iterable[Block]], count: int) -> list[Block]:
    """The rest of the last subject's blocks is dropped, so that no other set gets them."""
    return list(islice(chain.from_iterable(subjects), count))


def facts_of(blocks: Iterable[Block]) -> list[Fact]:
    return [fact for block in blocks for fact in block.facts]


def by_subject(facts: Iterable[Fact]) -> dict[str, list[Fact]]:
    grouped = defaultdict[str, list[Fact]](list)
    for fact in sorted(facts):
        grouped[fact.subject.casefold()].append(fact)
    return dict(grouped)
