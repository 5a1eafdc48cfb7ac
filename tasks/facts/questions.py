"""Words the drawn facts: as sentences for the knowledge, and as questions with a blank."""

from collections.abc import Sequence
from typing import NamedTuple

from harness import Entry, Example, Generation, Triple

from .drawing import Case, Drawn, shuffled
from .sources import Fact, Wording, Wordings


class _Split(NamedTuple):
    stated: Sequence[str]
    """The patterns of the knowledge and of the training questions."""
    held_back: Sequence[str]
    """The patterns of the group `reworded`."""


def make_questions(
    drawn: Drawn, wordings: Wordings, per_fact: int, seed: int, title: str
) -> Generation:
    splits = {relation: _split(own, seed) for relation, own in wordings.items()}

    def stated(fact: Fact) -> list[str]:
        return shuffled(splits[fact.relation].stated, seed, *fact)[:per_fact]

    def ask(case: Case, group: str | None, *, known: bool) -> Example:
        fact = case.fact
        sentence, held_back = stated(fact)[0], splits[fact.relation].held_back
        pattern = shuffled(held_back, seed, *fact)[0] if group == "reworded" else sentence
        before, after = (part.replace("[X]", fact.subject) for part in pattern.split("[Y]"))
        choices = shuffled([fact.object, *case.wrong], seed, group, *fact)
        return Example(
            f"{before}_{after}",
            label=choices.index(fact.object),
            choices=tuple(choices),
            blank=(len(before), len(before) + 1),
            group=group,
            cluster=fact.subject.casefold(),
            facts=(_sentence(sentence, fact),) if known else (),
        )

    train = [ask(case, None, known=True) for case in drawn.training_new]
    train += [ask(case, None, known=False) for case in drawn.training_untouched]
    dev = [ask(case, g, known=True) for g in ("same", "reworded") for case in drawn.scored_new]
    dev += [ask(case, "untouched", known=False) for case in drawn.scored_untouched]
    knowledge = [
        Triple.of(Entry(_sentence(pattern, fact), fact.subject), fact.relation, fact.object)
        for fact, _ in (*drawn.scored_new, *drawn.training_new)
        for pattern in stated(fact)
    ]
    return Generation(train=train, dev=dev, knowledge=knowledge, knowledge_title=title)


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
