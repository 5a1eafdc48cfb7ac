"""The built-in draw, which swaps the objects of true facts so that no model can know the new."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice, permutations

from harness import HarnessError

from .drawing import TRIES, Block, Drawn, by_subject, draw, facts_of, shuffled, take
from .sources import CANDIDATES, Fact

_WITH_RIVALS = 0.25
"""The share of the changed blocks that are built around a subject with several facts."""


def change_facts(facts: Sequence[Fact], count: int, seed: int) -> Drawn:
    """Each of the four sets gets `count` facts, rounded down to whole blocks."""
    subjects = by_subject(facts)
    ordered = [subjects[name] for name in shuffled(subjects, seed, "subjects")]
    singles = [own[0] for own in ordered if len(own) == 1]
    unused, size = _Unused(singles, seed), count // CANDIDATES

    several = (unused.change(own) for own in ordered if unused.has_rivals(own))
    single = (unused.change([fact]) for fact in unused.take_each(singles))

    def changed() -> list[Block]:
        blocks = take(several, round(_WITH_RIVALS * size))
        return blocks + take(single, size - len(blocks))

    scored, training = changed(), changed()
    true = list(islice(unused.keep(singles), size))

    # An untouched subject must not turn up as an object, or inside a longer name.
    used = facts_of([*scored, *training, *true])
    seen = {part for f in used for name in (f.subject, f.object) for part in _phrases(name)}
    unseen = [f for f in unused.take_each(singles) if _words(f.subject) not in seen]
    untouched = list(islice(_Unused(unseen, seed).keep(unseen), size))
    if any(len(blocks) < size for blocks in (scored, training, true, untouched)):
        raise HarnessError(
            f"T-REx has too few subjects for {count:,} facts in each of four sets. Give a smaller "
            "count, as in --task facts:count=1000."
        )
    return Drawn(scored, training, true, untouched)


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", name.casefold()))


def _phrases(name: str) -> Iterator[tuple[str, ...]]:
    words = _words(name)
    return (words[start:end] for end in range(len(words) + 1) for start in range(end))


def _names_any(subject: str, objects: Iterable[str]) -> bool:
    return any(name.casefold() in subject.casefold() for name in objects)


class _Unused:
    """The facts that blocks are filled with. Each is the only fact of its subject."""

    def __init__(self, facts: Sequence[Fact], seed: int) -> None:
        self._seed = seed
        self._objects = defaultdict[str, list[str]](list)
        """By relation, as often as the facts have them."""
        self._facts = defaultdict[tuple[str, str], dict[Fact, None]](dict)
        """By relation and object."""
        for fact in facts:
            self._objects[fact.relation].append(fact.object)
            self._facts[fact.relation, fact.object][fact] = None

    def take_each(self, facts: Iterable[Fact]) -> Iterator[Fact]:
        """Those that are still unused when their turn comes."""
        for fact in facts:
            if fact in (unused := self._facts[fact.relation, fact.object]):
                del unused[fact]
                yield fact

    def has_rivals(self, own: Sequence[Fact]) -> bool:
        """Whether one of a subject's objects would also fit another of its relations."""
        return any(self._facts[a.relation, b.object] for a, b in permutations(own, 2))

    def keep(self, facts: Iterable[Fact]) -> Iterator[Block]:
        """Blocks of true facts."""
        return (Block(block) for f in self.take_each(facts) if (block := self._fill(f, [])))

    def change(self, own: Sequence[Fact]) -> Iterator[Block]:
        """A block for each fact of one subject, in which every fact gets the next one's object."""
        new = dict[Fact, str]()
        for fact in own:
            if name := next(self._other_objects(fact, [*new.values()], "new"), None):
                new[fact] = name
        for fact, name in new.items():
            # The subject's other new objects are candidates too, so that tying two names fails.
            block = self._fill(fact, [name, *new.values()])
            if block and block[1].object == name:
                pairs = zip(block, (*block[1:], fact), strict=True)
                yield Block(tuple(old._replace(object=other.object) for old, other in pairs))

    def _fill(self, first: Fact, preferred: Sequence[str]) -> tuple[Fact, ...]:
        """`first` and true facts with other objects, or nothing if there are too few."""
        block = [first]
        for name in chain(preferred, self._other_objects(first, [], "wrong")):
            taken = [fact.object for fact in block]
            repeats = name.casefold() in map(str.casefold, taken)
            if repeats or any(_names_any(fact.subject, [name]) for fact in block):
                continue
            waiting = islice(reversed(self._facts[first.relation, name]), TRIES)
            block += islice((fact for fact in waiting if not _names_any(fact.subject, taken)), 1)
            if len(block) == CANDIDATES:
                return (first, *self.take_each(block[1:]))
        return ()

    def _other_objects(self, fact: Fact, taken: Collection[str], purpose: str) -> Iterator[str]:
        pool = self._objects[fact.relation]
        # Many draws, for a relation in which most facts have the same object.
        for number in range(TRIES**2 if pool else 0):
            name = pool[draw(self._seed, purpose, *fact[:2], number) % len(pool)]
            is_other = name not in (fact.object, *taken) and not _names_any(fact.subject, [name])
            if is_other and self._facts[fact.relation, name]:
                yield name
