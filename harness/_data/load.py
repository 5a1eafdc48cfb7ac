"""Reads located data into memory, checks it, and counts what was left out."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic

from .._contracts.answers import match
from .._contracts.data import Data, Dropped, Item
from .._contracts.errors import Caveat, HarnessError, MissingInputError
from .._contracts.hashing import digest
from .._contracts.knowledge import Entry, Triple
from .._contracts.tasks import Example, Shape, Task
from .locate import Located, Locator


def composed(text: str) -> str:
    """Unicode can write an accent as part of its letter or after it, and the two must match."""
    return unicodedata.normalize("NFC", text)


@dataclass(frozen=True)
class Loaded(Generic[Item]):
    """A split's examples or a source's entries, in memory."""

    title: str
    items: Sequence[Item]
    dropped: Mapping[str, int]
    """What was left out, by reason."""
    rows: int
    official_rows: int | None
    caveats: Sequence[Caveat] = ()
    """How the items differ from the official data, and any warning that their reader gave."""

    @cached_property
    def digest(self) -> str:
        """Of the items, so that neither a path nor a file format matters."""
        return digest_items(self.items)

    @cached_property
    def is_composed(self) -> bool:
        """Whether all that a retriever sees of it has its accents composed already."""
        texts = (
            item.query if isinstance(item, Example) else f"{item.key}\n{item.text}"
            for item in self.items
            if isinstance(item, Example | Entry)
        )
        return all(composed(text) == text for text in texts)

    def describe(self, noun: str) -> str:
        """How many items there are, what was dropped, and any caveat."""
        reasons = ", ".join(f"{reason}: {number:,}" for reason, number in self.dropped.items())
        dropped = f" (dropped {reasons})" if reasons else ""
        return " ".join([f"{len(self.items):,} {noun}{dropped}.", *(c.text for c in self.caveats)])


def digest_items(items: Sequence[object]) -> str:
    return digest([_content(item) for item in items])


def _content(item: object) -> object:
    """Field by field, so that a new field changes no digest."""
    if isinstance(item, Triple):
        return [item.text, item.key, item.relation, item.tail]
    if isinstance(item, Entry):
        return [item.text, item.key, item.event]
    if not isinstance(item, Example):
        return item
    # Only what a model can see or learn from. A group or cluster bears on the table alone.
    return [
        item.text,
        item.pair,
        item.answers or item.label,
        item.choices,
        item.blank,
        item.entities,
    ]


def load_split(task: Task, split: str, locator: Locator) -> Loaded[Example]:
    if split not in task.splits:
        raise HarnessError(
            f"{task.title} has no labelled {split} split. It has: {', '.join(task.splits)}."
        )
    title, data = f"{task.title} {split}", task.splits[split]
    loaded = load_items(title, data, locator.locate(title, data))
    check_examples(loaded.title, loaded.items, task.shape, len(task.labels))
    return _sized(loaded, len(loaded.items))


def load_knowledge(title: str, data: Data[Entry], located: Located[Entry]) -> Loaded[Entry]:
    # As plain entries, since a large source's triples would take much more memory.
    loaded = load_items(
        title, data, located, lambda entry: Entry(*entry) if isinstance(entry, Triple) else entry
    )
    unique = list(dict.fromkeys(loaded.items))
    dropped = Counter(loaded.dropped) + Counter(duplicate=len(loaded.items) - len(unique))
    return _sized(replace(loaded, items=unique, dropped=dropped), len(unique) + dropped.total())


def load_triples(title: str, data: Data[Entry], locator: Locator) -> Loaded[Triple]:
    loaded = load_items(title, data, locator.locate(title, data))
    triples = [entry for entry in dict.fromkeys(loaded.items) if isinstance(entry, Triple)]
    return Loaded(title, triples, {}, len(triples), None)


def check_examples(title: str, examples: Sequence[Example], shape: Shape, classes: int) -> None:
    for number, example in enumerate(examples, start=1):
        if fault := _fault(example, shape, classes):
            raise HarnessError(f"{title}, example {number}: {fault}, for a {shape} task.")


def load_items(
    title: str,
    data: Data[Item],
    located: Located[Item],
    convert: Callable[[Item], Item] = lambda item: item,
) -> Loaded[Item]:
    items: list[Item] = []
    dropped, caveats = Counter[str](), list[Caveat]()
    for item in located.read():
        if isinstance(item, Dropped):
            dropped[item.reason] += 1
        elif isinstance(item, Caveat):
            caveats.append(item)
        else:
            items.append(convert(item))
    if not items:
        where = ", ".join(map(str, located.paths)) or "it"
        raise MissingInputError(f"{title} is empty: no usable row in {where}. Supply a full copy.")
    return Loaded(title, items, dropped, len(items), located.size or data.size, caveats)


def _sized(loaded: Loaded[Item], rows: int) -> Loaded[Item]:
    official, caveats = loaded.official_rows, list(dict.fromkeys(loaded.caveats))
    if official is not None and official != rows:
        copy = "a partial copy" if rows < official else "an altered copy"
        text = f"{loaded.title} is {copy}: {rows:,} rows, where the official one has {official:,}."
        caveats.append(Caveat(text, "data"))
    return replace(loaded, rows=rows, caveats=caveats)


def _fault(example: Example, shape: Shape, classes: int) -> str | None:
    label = example.label
    if shape is Shape.GENERATION:
        has_texts = not isinstance(example.answers, str) and all(map(str.strip, example.answers))
        if example.choices or not (example.answers and has_texts):
            return "it needs `answers`, as a tuple of texts, and no choices"
        return None
    if label is None:
        return "it needs a label"
    if shape is Shape.REGRESSION:
        return None if math.isfinite(label) else f"its label should be finite, not {label}"
    answers = classes if shape is Shape.CLASSIFICATION else len(example.choices)
    if answers < 2:
        return "it needs two choices or more"
    if not isinstance(label, int) or not 0 <= label < answers:
        return f"its label should be a whole number from 0 to {answers - 1}, not {label!r}"
    if shape is Shape.CLOZE and not (example.blank and all(map(str.strip, example.choices))):
        return "it needs a blank, and words in every choice"
    return None


_ONE_CLASS = 0.9
FEW = 0.01
"""A fault in a smaller share of the examples moves a score too little to mark it."""


def split_notes(task: Task, split: Loaded[Example]) -> Iterator[str | Caveat]:
    examples, total = split.items, len(split.items)
    if task.labels:
        [(label, count)] = Counter(example.label for example in examples).most_common(1)
        if count >= _ONE_CLASS * total:
            yield Caveat(
                f"Nearly all of {split.title} has one class: {count:,} of its {total:,} examples "
                f"are {task.labels[int(label or 0)]!r}. Always giving that answer has an "
                f"accuracy of {100 * count / total:.2f}.",
                "one-class",
            )
    if echoed := sum(match(e.answers, e.query) for e in examples if e.answers):
        yield (
            f"{echoed:,} of the {total:,} questions of {split.title} contain their answer, so a "
            "model that repeats the question gets a match on them."
        )
    if twice := sum(map(has_answer_twice, examples)):
        text = (
            f"{twice:,} of the {total:,} questions of {split.title} list their right answer twice. "
            "The two copies tie, and a tie counts as wrong."
        )
        yield text if twice < FEW * total else Caveat(text, "ties")


def has_answer_twice(example: Example) -> bool:
    choices = example.choices
    return bool(choices) and choices.count(choices[int(example.label or 0)]) > 1
