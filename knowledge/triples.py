"""A triple of any relation as a sentence."""

import re

from harness import Dropped, Entry, Triple

from . import atomic, conceptnet


def describe_triple(head: str, relation: str, tail: str) -> Entry | Dropped:
    if relation in atomic.TEMPLATES:
        # Not marked as an event, since in a user's file every key counts.
        entry = atomic.describe(head, relation, tail)
        if isinstance(entry, Dropped):
            return entry
        return Triple.of(Entry(entry.text, entry.key), relation, entry.tail)
    if relation in conceptnet.PHRASES:
        return conceptnet.describe(head, relation, tail)
    if not tail:
        return Dropped("empty tail")
    phrase, tail = relation, tail.rstrip(".")
    if " " not in relation:
        phrase = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", relation).lower().strip()
    return Triple.of(Entry(f"{head} {phrase} {tail}.", head), relation, tail)


def is_known_relation(name: str) -> bool:
    return name in atomic.TEMPLATES or name in conceptnet.PHRASES
