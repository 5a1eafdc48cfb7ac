"""The draw of `balanced=false`, in which each question has candidates of its own.

A frequent object is a good guess here, so this is no fair test. Models that were kept with this
draw need it unchanged, since they do not store their knowledge or their questions.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import count as numbers
from itertools import islice

from harness import HarnessError

from .drawing import Block, Drawn, by_subject, draw, shuffled, take
from .sources import CANDIDATES, Fact

_SEVERAL_RELATIONS = 0.25
"""The share of the changed facts that come from subjects with several, if there are enough."""
_TRIES = 20


def change_facts(facts: Sequence[Fact], count: int, seed: int) -> Drawn:
    """Gives subjects other objects, so that no pretrained model can know the answers."""
    objects, subjects = _Objects(facts, seed), _by_subject(facts, seed)
    several = iter([own for own in subjects if len(own) > 1])
    single = iter([own for own in subjects if len(own) == 1])

    def changed() -> list[Block]:
        cases = take(map(objects.change, several), round(_SEVERAL_RELATIONS * count))
        return cases + take(map(objects.change, single), count - len(cases))

    scored, training = changed(), changed()
    true = take(map(objects.keep, single), count)
    # An untouched subject must not turn up as an object, or inside a longer name.
    names = (name for c in (*scored, *training, *true) for name in (*c.facts[0], *c.spare))
    seen = "\n".join(names).casefold()
    unseen = (own for own in single if own[0].subject.casefold() not in seen)
    untouched = take(map(objects.keep, unseen), count)
    if len(untouched) < count:
        raise HarnessError(
            f"T-REx has too few subjects for {count:,} facts in each of four sets. Give a smaller "
            "count, as in --task facts:count=1000."
        )
    return Drawn(scored, training, true, untouched)


def withhold_facts(facts: Sequence[Fact], count: int, seed: int) -> Drawn:
    """A user's facts stay as they are. Of five subjects, one is withheld and two train."""
    objects, groups = _Objects(facts, seed), _with_inverses(_by_subject(facts, seed))
    scored, training, withheld = (
        take(
            (objects.keep(own) for n, g in enumerate(groups) if n % 5 in places for own in g), count
        )
        for places in ((0, 3), (1, 4), (2,))
    )
    if not (scored and training and withheld):
        raise HarnessError(
            "Too few of the triples' subjects can be asked about: some are needed to score, some "
            f"to train on and some to withhold, each with {CANDIDATES - 1} wrong objects. Add more."
        )
    return Drawn(scored, training, [], withheld)


def _by_subject(facts: Sequence[Fact], seed: int) -> list[list[Fact]]:
    grouped = by_subject(facts)
    return [grouped[subject] for subject in shuffled(grouped, seed, "subjects")]


def _with_inverses(subjects: Sequence[list[Fact]]) -> list[list[list[Fact]]]:
    """Subjects that are each other's objects stay together, or one would give the other away."""
    facts_of = {own[0].subject.casefold(): own for own in subjects}
    objects = {name: {fact.object.casefold() for fact in own} for name, own in facts_of.items()}
    groups = []
    for first in objects:
        group, waiting = [], [first]
        while waiting:
            if (name := waiting.pop()) in facts_of:
                group.append(facts_of.pop(name))
                waiting += sorted(
                    other for other in objects[name] if name in objects.get(other, ())
                )
        groups += [group] if group else []
    return groups


class _Objects:
    """Draws a relation's objects as often as the facts have them."""

    def __init__(self, facts: Sequence[Fact], seed: int) -> None:
        self._seed, self._of = seed, defaultdict[str, list[str]](list)
        for fact in sorted(facts):
            self._of[fact.relation].append(fact.object)

    def keep(self, own: Sequence[Fact]) -> list[Block]:
        cases = (Block((fact,), self._wrong(fact, own, [])) for fact in own)
        return [case for case in cases if len(case.spare) == CANDIDATES - 1]

    def change(self, own: Sequence[Fact]) -> list[Block]:
        new = [f._replace(object=next(self._others(f, [f.object], "new"), "")) for f in own]
        pairs = zip(new, own, strict=True)
        cases = (Block((fact,), self._wrong(fact, new, [old.object])) for fact, old in pairs)
        return [
            case for case in cases if case.facts[0].object and len(case.spare) == CANDIDATES - 1
        ]

    def _wrong(self, fact: Fact, own: Sequence[Fact], old: list[str]) -> tuple[str, ...]:
        """The old object, and then the subject's other objects, so that tying two names fails."""
        right = [other.object for other in own if other.relation == fact.relation]
        related = [other.object for other in own if other.object in self._of[fact.relation]]
        rivals = [*old, *(name for name in dict.fromkeys(related) if name not in (*right, *old))]
        more = self._others(fact, [*right, *rivals], "wrong")
        return (*rivals, *islice(more, CANDIDATES))[: CANDIDATES - 1]

    def _others(self, fact: Fact, taken: Collection[str], purpose: str) -> Iterator[str]:
        pool, seen = self._of[fact.relation], {name.casefold() for name in taken}
        drawn = (pool[draw(self._seed, purpose, *fact[:2], n) % len(pool)] for n in numbers())
        # Then the rest, for a relation in which nearly every fact has the same object.
        for name in (*islice(drawn, _TRIES), *dict.fromkeys(pool)):
            if name.casefold() not in seen and name.casefold() not in fact.subject.casefold():
                seen.add(name.casefold())
                yield name
