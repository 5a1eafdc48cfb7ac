"""Words the drawn facts: as sentences for the knowledge, and as questions with a blank."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness import Entry, Example, Generation, HarnessError, Triple

from .drawing import Case, Drawn, draw, shuffled
from .sources import Fact, Wording, Wordings, plain


class _Split(NamedTuple):
    stated: Sequence[str]
    """The patterns of the knowledge and of the training questions."""
    held_back: Sequence[str]
    """The patterns of the group `reworded`."""


def make_questions(
    drawn: Drawn, wordings: Wordings, per_fact: int, seed: int, title: str
) -> Generation:
    splits = _split_wordings(wordings, seed)

    def stated(fact: Fact) -> list[str]:
        return shuffled(splits[fact.relation].stated, seed, *fact)[:per_fact]

    def ask(case: Case, group: str | None, *, known: bool) -> Example:
        fact = case.fact
        if not (held_back := splits[fact.relation].held_back) or not stated(fact):
            raise HarnessError(
                f"The relation {fact.relation!r} shares its wordings with other relations, so "
                "none is left to learn from or to test. Give it two of its own."
            )
        sentence = stated(fact)[0]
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


def _split_wordings(wordings: Wordings, seed: int) -> dict[str, _Split]:
    """A third are held back. Relations can share a wording, which then has one role in all."""
    is_held_back: dict[str, bool] = {}
    splits = {}
    # Those with the fewest wordings choose first, since they have none to spare.
    for relation in sorted(wordings, key=lambda name: (len(wordings[name]), name)):
        own = wordings[relation]
        for family in _families(own, seed):
            roles = [is_held_back.get(plain(wording.pattern)) for wording in own]
            hold = False in roles and roles.count(True) < len(own) / 3
            hold = hold or (True not in roles and roles.count(None) <= len(family) < len(own))
            for wording in family:
                is_held_back.setdefault(plain(wording.pattern), hold)
        patterns = sorted(wording.pattern for wording in own)
        splits[relation] = _Split(
            *([p for p in patterns if is_held_back[plain(p)] == role] for role in (False, True))
        )
    return splits


def _families(wordings: Sequence[Wording], seed: int) -> Iterator[list[Wording]]:
    names = sorted({wording.family for wording in wordings}, key=lambda name: draw(seed, name))
    if len(names) == 1:
        yield from ([wording] for wording in shuffled(wordings, seed))
    else:
        yield from ([wording for wording in wordings if wording.family == name] for name in names)
