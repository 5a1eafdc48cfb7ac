"""ConceptNet (Speer et al., 2017), as the 100k set of Li et al. (2016) or as assertions."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from harness import (
    Data,
    Dropped,
    Entry,
    Files,
    HarnessError,
    KnowledgeSource,
    Record,
    Triple,
    read_lines,
)

PHRASES = {
    "Antonym": "is the opposite of",
    "AtLocation": "is found at",
    "CapableOf": "can",
    "Causes": "causes",
    "CausesDesire": "makes you want to",
    "CreatedBy": "is created by",
    "DefinedAs": "is defined as",
    "DerivedFrom": "is derived from",
    "DesireOf": "is desired by",
    "Desires": "desires",
    "DistinctFrom": "is distinct from",
    "Entails": "entails",
    "EtymologicallyDerivedFrom": "comes from the word",
    "EtymologicallyRelatedTo": "shares its origin with",
    "FormOf": "is a form of",
    "HasA": "has",
    "HasContext": "is a term in",
    "HasFirstSubevent": "begins with",
    "HasLastSubevent": "ends with",
    "HasPainCharacter": "causes pain that is",
    "HasPainIntensity": "causes pain as strong as",
    "HasPrerequisite": "requires",
    "HasProperty": "is",
    "HasSubevent": "includes",
    "InheritsFrom": "is a kind of",
    "InstanceOf": "is an instance of",
    "IsA": "is a",
    "LocatedNear": "is near",
    "LocationOfAction": "is a place to",
    "MadeOf": "is made of",
    "MannerOf": "is a way to",
    "MotivatedByGoal": "is motivated by",
    "NotCapableOf": "cannot",
    "NotDesires": "does not desire",
    "NotHasA": "does not have",
    "NotHasProperty": "is not",
    "NotIsA": "is not a",
    "NotMadeOf": "is not made of",
    "NotUsedFor": "is not used for",
    "PartOf": "is part of",
    "ReceivesAction": "can be",
    "RelatedTo": "is related to",
    "SimilarTo": "is similar to",
    "SymbolOf": "is a symbol of",
    "Synonym": "means the same as",
    "UsedFor": "is used for",
}

_NOT_ENGLISH = Dropped("not English")


def describe(head: str, relation: str, tail: str) -> Entry | Dropped:
    if not (head and tail):
        return Dropped("empty concept")
    return Triple.of(Entry(f"{head} {PHRASES[relation]} {tail}.", head), relation, tail)


def is_assertion(line: str) -> bool:
    return line.startswith("/a/[")


def is_official(line: str) -> bool:
    """Whether the line is an assertion, or a row of the 100k set."""
    values = line.split("\t")
    return is_assertion(line) or (len(values) == 4 and values[0] in PHRASES)


def read_conceptnet(path: Path, *others: Path) -> Iterator[Entry | Dropped]:
    if others:
        raise HarnessError(f"{path} and {others[0]} could both be ConceptNet. Keep one there.")
    return read_rows(path, read_lines(path))


def read_rows(path: Path, lines: Iterable[tuple[int, str]]) -> Iterator[Entry | Dropped]:
    for number, line in lines:
        values = [value.strip() for value in line.split("\t", 4)]
        if is_assertion(line) and len(values) == 5:
            yield _assertion(*values[1:4])
        elif len(values) == 4 and values[0] in PHRASES:
            # Li et al.'s dev and test files hold false triples too, scored 0.
            is_false = not values[3].strip("0.")
            yield Dropped("scored 0") if is_false else describe(values[1], values[0], values[2])
        elif len(values) == 3 and values[1] in PHRASES:
            yield describe(*values)
        else:
            raise Record({}, path, number).error(
                "expected an assertion, or tab-separated `relation, head, tail, score` or "
                "`head, relation, tail` with one of ConceptNet's relations"
            )


def _assertion(relation: str, start: str, end: str) -> Entry | Dropped:
    if not (start.startswith("/c/en/") and end.startswith("/c/en/")):
        return _NOT_ENGLISH
    relation = relation.removeprefix("/r/")
    if relation not in PHRASES:
        return Dropped(f"relation {relation.partition('/')[0]}")
    head, tail = (concept.split("/")[3].replace("_", " ") for concept in (start, end))
    return describe(head, relation, tail)


CONCEPTNET = KnowledgeSource(
    title="ConceptNet",
    data=Data(
        folders=("conceptnet",),
        origins=(
            Files(("*100k*",), read_conceptnet, size=100_000),
            Files(("*assertions*",), read_conceptnet),
        ),
        homepage="https://ttic.uchicago.edu/~kgimpel/comsense_resources/train100k.txt.gz",
    ),
)
