"""The draw of a user's facts, which stay true: some are scored, some train, some are withheld."""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from itertools import count as numbers

from harness import HarnessError

from .drawing import TRIES, Block, Drawn, by_subject, draw, facts_of, shuffled
from .sources import CANDIDATES, Fact

_WITHHELD, _SCORED, _TRAINING = _SETS = range(3)
"""Of a fact and its inverse in different sets, the one in the earlier set is kept."""
_SHARES = (1, 2, 2)
_SMALL = 2000
"""A file with fewer facts is split several times, since one split may leave a set no block."""


def withhold_facts(facts: Sequence[Fact], count: int, seed: int) -> Drawn:
    """No set gets more than `count` facts."""
    graph = _Graph(facts)
    attempts = range(1 + min(_SMALL // max(1, len(facts)), 50))
    drawn = max((_split(graph, draw(seed, attempt)) for attempt in attempts), key=_quality)
    if not (drawn.scored_new and drawn.training_new and drawn.scored_untouched):
        inverses = f" {len(drawn.inverses):,} more are inverses of others." * bool(drawn.inverses)
        raise HarnessError(
            "Too few of the triples can be asked about. The subjects are split into scored, "
            "training and withheld ones. Each set needs subjects that share a relation and have "
            f"no object of it in common, and {len(drawn.unmatched):,} of the {len(facts):,} "
            f"triples found no such partner.{inverses} Add subjects with other objects."
        )

    def limited(blocks: Sequence[Block]) -> list[Block]:
        blocks = shuffled(blocks, seed)
        totals = accumulate(len(block.facts) for block in blocks)
        return [block for block, total in zip(blocks, totals, strict=True) if total <= count]

    return replace(
        drawn,
        scored_new=limited(drawn.scored_new),
        training_new=limited(drawn.training_new),
        scored_untouched=limited(drawn.scored_untouched),
    )


def _quality(drawn: Drawn) -> tuple[list[int], int, int]:
    """Every set should have full blocks, few blocks be smaller, and few facts be left out."""
    sets = (drawn.scored_new, drawn.training_new, drawn.scored_untouched)
    sizes = [[len(block.facts) for block in blocks] for blocks in sets]
    smaller = sum(size < CANDIDATES for each in sizes for size in each)
    return sorted(max(each, default=0) for each in sizes), -smaller, sum(map(sum, sizes))


class _Graph:
    """The facts, looked up by names in any letter case."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        distinct = {_folded(fact): fact for fact in sorted(facts, reverse=True)}
        self.true = distinct.keys()
        self.facts = by_subject(distinct.values())
        self.links = {(fact.subject, fact.object) for fact in self.true}

    def has_inverse(self, fact: Fact) -> bool:
        return (fact.object.casefold(), fact.subject.casefold()) in self.links

    def is_wrong(self, fact: Fact, candidate: str) -> bool:
        """Whether the candidate can be offered as a wrong object of the fact."""
        changed = _folded(Fact(fact.subject, fact.relation, candidate))
        return changed not in self.true and changed.subject != changed.object

    def groups(self, seed: int) -> Iterator[list[str]]:
        """Subjects that are each other's objects. A large group is cut, so that it can be split."""
        largest, seen = max(2, len(self.facts) // 10), set[str]()
        for first in shuffled(self.facts, seed, "subjects"):
            group, waiting = list[str](), deque([first])
            while waiting and len(group) < largest:
                if (name := waiting.popleft()) not in seen:
                    seen.add(name)
                    group.append(name)
                    waiting += (
                        f.object.casefold() for f in self.facts[name] if self.has_inverse(f)
                    )
            if group:
                yield group


def _folded(fact: Fact) -> Fact:
    return Fact(fact.subject.casefold(), fact.relation, fact.object.casefold())


def _split(graph: _Graph, seed: int) -> Drawn:
    set_of, sizes = dict[str, int](), [0 for _ in _SETS]
    for group in graph.groups(seed):
        # The smallest block comes first, and then the shares.
        chosen = min(_SETS, key=lambda n: sizes[n] / _SHARES[n] if sizes[n] >= 2 else 0)
        set_of |= dict.fromkeys(group, chosen)
        sizes[chosen] += sum(len(graph.facts[name]) for name in group)

    parts, inverses = defaultdict[tuple[int, str], list[Fact]](list), []
    for name, number in set_of.items():
        for fact in graph.facts[name]:
            if graph.has_inverse(fact) and set_of[fact.object.casefold()] < number:
                inverses.append(fact)
            else:
                parts[number, fact.relation].append(fact)

    blocks: list[list[Block]] = [[] for _ in _SETS]
    for (number, _), facts in parts.items():
        blocks[number] += _blocks(facts, graph, seed)
    if not blocks[_TRAINING]:
        blocks[_TRAINING] = _lone_blocks(parts, graph)
    asked = {fact for each in blocks for fact in facts_of(each)}
    unmatched = [fact for facts in parts.values() for fact in facts if fact not in asked]
    return Drawn(blocks[_SCORED], blocks[_TRAINING], [], blocks[_WITHHELD], unmatched, inverses)


def _blocks(facts: Sequence[Fact], graph: _Graph, seed: int) -> list[Block]:
    """Of one relation. They are smaller only where that asks over twice as many facts."""
    best: list[Block] = []
    for size in range(min(CANDIDATES, len({fact.subject for fact in facts})), 1, -1):
        asked = len(facts_of(best))
        if len(facts) > 2 * asked:
            smaller = list(_pack(facts, size, graph, seed))
            best = smaller if size * len(smaller) > 2 * asked else best
    return best


def _pack(facts: Sequence[Fact], size: int, graph: _Graph, seed: int) -> Iterator[Block]:
    """The objects with the most facts left go first, which leaves the fewest over."""
    waiting = defaultdict[str, deque[Fact]](deque)
    for fact in facts:
        waiting[fact.object.casefold()].append(fact)
    lots = (draw(seed, number) for number in numbers())
    heap = sorted((-len(queue), next(lots), name) for name, queue in waiting.items())

    def join(block: list[Fact], name: str) -> None:
        queue = waiting.get(name, deque())
        if len(block) < size and all(graph.is_wrong(fact, name) for fact in block):
            for _ in range(min(TRIES, len(queue))):
                if all(graph.is_wrong(queue[0], fact.object) for fact in block):
                    block.append(queue.popleft())
                    break
                queue.rotate(-1)

    while len(heap) >= size:
        block, tried = list[Fact](), list[str]()
        while heap and len(block) < size and len(tried) < TRIES:
            tried.append(heapq.heappop(heap)[-1])
            join(block, tried[-1])
            if len(tried) == len(block) == 1:
                # The subject's other objects are candidates too, so that tying two names fails.
                for other in graph.facts[block[0].subject.casefold()][:TRIES]:
                    join(block, other.object.casefold())
        if len(block) == size:
            yield Block(tuple(block))
        else:  # The first fact is given up, and the others wait for another block.
            for fact in block[1:]:
                waiting[fact.object.casefold()].append(fact)
        for name in tried:
            if waiting[name]:
                heapq.heappush(heap, (-len(waiting[name]), next(lots), name))


def _lone_blocks(parts: Mapping[tuple[int, str], Sequence[Fact]], graph: _Graph) -> list[Block]:
    """Training is not scored, so in a file too small for its blocks it takes any candidates."""
    objects = defaultdict[str, dict[str, str]](dict)
    for (_, relation), facts in parts.items():
        objects[relation] |= {fact.object.casefold(): fact.object for fact in facts[:TRIES]}
    blocks = []
    for relation, names in objects.items():
        for fact in parts.get((_TRAINING, relation), ()):
            if wrong := [name for name in names.values() if graph.is_wrong(fact, name)]:
                blocks.append(Block((fact,), tuple(wrong[: CANDIDATES - 1])))
    return blocks
