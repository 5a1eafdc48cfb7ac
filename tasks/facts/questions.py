"""Words the drawn facts: as sentences for the knowledge, and as questions with a blank."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness import Caveat, Entry, Example, Generation, Triple

from .drawing import Block, Drawn, shuffled
from .sources import Fact, Wording, Wordings

_NAMED = 3
"""How many of the facts that are left out a warning names."""


class _Split(NamedTuple):
    stated: Sequence[str]
    """The patterns of the knowledge and of the training questions."""
    held_back: Sequence[str]
    """The patterns of the group `reworded`."""


def make_questions(
    drawn: Drawn, wordings: Wordings, per_fact: int, seed: int, title: str
) -> Generation:
    splits = {relation: _split(own, seed) for relation, own in wordings.items()}

    def stated(block: Block) -> list[str]:
        first = block.facts[0]
        return shuffled(splits[first.relation].stated, seed, *first)[:per_fact]

    def ask(blocks: Sequence[Block], group: str | None, *, known: bool) -> Iterator[Example]:
        for block in blocks:
            first = block.facts[0]
            sentence, held_back = stated(block)[0], splits[first.relation].held_back
            pattern = shuffled(held_back, seed, *first)[0] if group == "reworded" else sentence
            choices = shuffled(block.candidates, seed, group, *first)
            for fact in block.facts:
                before, after = (part.replace("[X]", fact.subject) for part in pattern.split("[Y]"))
                yield Example(
                    f"{before}_{after}",
                    label=choices.index(fact.object),
                    choices=tuple(choices),
                    blank=(len(before), len(before) + 1),
                    group=group,
                    cluster=fact.subject.casefold(),
                    facts=(_sentence(sentence, fact),) if known else (),
                )

    train = list(ask(drawn.training_new, None, known=True))
    train += ask(drawn.training_untouched, None, known=False)
    dev = [e for group in ("same", "reworded") for e in ask(drawn.scored_new, group, known=True)]
    dev += ask(drawn.scored_untouched, "untouched", known=False)
    knowledge = [
        Triple.of(Entry(_sentence(pattern, fact), fact.subject), fact.relation, fact.object)
        for block in (*drawn.scored_new, *drawn.training_new)
        for fact in block.facts
        for pattern in stated(block)
    ]
    caveats = [Caveat(text, "data") for text in _warnings(drawn, title)]
    return Generation(
        train=train, dev=dev, knowledge=knowledge, knowledge_title=title, caveats=caveats
    )


def _warnings(drawn: Drawn, title: str) -> Iterator[str]:
    if any(block.spare for block in drawn.scored_new):
        yield (
            "With balanced=false, guessing the most frequent object beats chance without any fact. "
            "Leave that option out."
        )
    if facts := drawn.unmatched:
        counts = Counter((fact.relation, fact.object) for fact in facts)
        named = [f"{n:,} with {pair[0]} {pair[1]!r}" for pair, n in counts.most_common(_NAMED)]
        rest = len(facts) - sum(n for _, n in counts.most_common(_NAMED))
        yield (
            f"Left out {len(facts):,} of {title}, so that each candidate is right equally often: "
            f"{', '.join(named)}{f' and {rest:,} more' if rest else ''}."
        )
    if facts := drawn.inverses:
        named = [repr(" ".join(fact)) for fact in sorted(facts)[:_NAMED]]
        yield (
            f"Left out {len(facts):,} of {title}, whose inverse is scored or withheld and would be "
            f"given away, such as {', '.join(named)}."
        )


def _sentence(pattern: str, fact: Fact) -> str:
    return fact.object.join(part.replace("[X]", fact.subject) for part in pattern.split("[Y]"))


def _split(wordings: Sequence[Wording], seed: int) -> _Split:
    """Whole families are held back until they make a third, and one is always left to state."""
    _, *families = shuffled({wording.family for wording in wordings}, seed)
    held_back: list[str] = []
    for family in families:
        if len(held_back) < len(wordings) / 3:
            held_back += [wording.pattern for wording in wordings if wording.family == family]
    return _Split([w.pattern for w in wordings if w.pattern not in held_back], held_back)
