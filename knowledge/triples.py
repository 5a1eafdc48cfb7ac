"""A triple of any relation as a sentence."""

import re

from harness import Dropped, Entry

from . import atomic, conceptnet


def describe_triple(head: str, relation: str, tail: str) -> Entry | Dropped:
    if relation in atomic.TEMPLATES:
        # Not marked as an event, since in a user's file every key counts.
        entry = atomic.describe(head, relation, tail)
        return entry._replace(event=False) if isinstance(entry, Entry) else entry
    if relation in conceptnet.PHRASES:
        return conceptnet.describe(head, relation, tail)
    if not tail:
        return Dropped("empty tail")
    if " " not in relation:
        relation = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", relation).lower().strip()
    return Entry(f"{head} {relation} {tail.rstrip('.')}.", head)


def is_known_relation(name: str) -> bool:
    return name in atomic.TEMPLATES or name in conceptnet.PHRASES
