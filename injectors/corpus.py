"""The texts on which `continue` and `lora` pretrain."""

import re
from collections import Counter
from typing import Literal

from harness import Context, HarnessError, Triple

LossOn = Literal["text", "object"]


def corpus(
    context: Context, loss_on: LossOn, wordings: int | None
) -> tuple[list[str], list[tuple[int, int]]]:
    """The knowledge's texts, and for `loss_on="object"` where each has its triple's tail."""
    entries = context.knowledge()
    if loss_on == "text" and wordings is None:
        return [entry.text for entry in entries], []
    if len(triples := context.triples()) < len(entries):
        raise HarnessError(
            "The options loss_on=object and wordings need a knowledge source of triples, and this "
            "one has plain text. Give a file with a head, a relation and a tail, or set "
            "loss_on=text and wordings=none."
        )
    seen, kept = Counter[tuple[str, str, str]](), []
    for triple in triples:
        seen[fact := (triple.key, triple.relation, triple.tail)] += 1
        if wordings is None or seen[fact] <= wordings:
            kept.append(triple)
    return [triple.text for triple in kept], list(map(_object, kept)) if loss_on == "object" else []


def _object(triple: Triple) -> tuple[int, int]:
    """The tail's last place in the text, as whole words and outside the head where possible."""
    head = triple.text.find(triple.key)
    in_head = range(head, head + len(triple.key)) if head >= 0 else ()
    tail = re.escape(triple.tail.rstrip(". ") or triple.tail)
    for pattern in (rf"(?<!\w){tail}(?!\w)", tail):
        if found := [match.span() for match in re.finditer(pattern, triple.text)]:
            return max(found, key=lambda span: (span[0] not in in_head, span))
    raise HarnessError(
        f"The entry {triple.text!r} does not have its triple's tail, {triple.tail!r}, so no loss "
        "can be put on that. Set loss_on=text."
    )
