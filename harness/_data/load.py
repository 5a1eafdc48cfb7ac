"""Reads located data into memory, checks it, and counts what was left out."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Generic

from .._contracts.data import Data, Dropped, Item
from .._contracts.knowledge import Entry, KnowledgeSource
from .._contracts.tasks import Example, Shape, Task
from .._errors import HarnessError
from .._hashing import digest
from .locate import Locator


@dataclass(frozen=True)
class Loaded(Generic[Item]):
    title: str
    items: Sequence[Item]
    dropped: Mapping[str, int]
    """Rows left out, by reason."""
    rows: int
    official_rows: int | None

    @cached_property
    def digest(self) -> str:
        """Of the items, so that neither a path nor a file format matters."""
        return digest([_values(item) if isinstance(item, Example) else item for item in self.items])

    @property
    def size_note(self) -> str | None:
        if self.official_rows in (None, self.rows):
            return None
        kind = "a partial copy" if self.rows < (self.official_rows or 0) else "an altered copy"
        return (
            f"{self.title} is {kind}: {self.rows:,} rows, where the official one has "
            f"{self.official_rows:,}."
        )


_EXAMPLE_FIELDS = [field.name for field in fields(Example)]


def _values(example: Example) -> dict[str, object]:
    # Unset fields are left out, so that adding one to Example leaves stored results valid.
    values = ((name, getattr(example, name)) for name in _EXAMPLE_FIELDS)
    return {name: value for name, value in values if value not in (None, ())}


def load_split(task: Task, split: str, locator: Locator) -> Loaded[Example]:
    if split not in task.splits:
        raise HarnessError(f"{task.title} has no {split} split, only: {', '.join(task.splits)}.")
    loaded = _load(f"{task.title} {split}", task.splits[split], locator)
    for number, example in enumerate(loaded.items, start=1):
        if fault := _fault(example, task):
            raise HarnessError(f"{loaded.title}, example {number}: {fault}. Mend it or its reader.")
    return loaded


def load_knowledge(source: KnowledgeSource, locator: Locator) -> Loaded[Entry]:
    loaded = _load(source.title, source.data, locator)
    unique = list(dict.fromkeys(loaded.items))
    duplicates = Counter(duplicate=len(loaded.items) - len(unique))
    return replace(loaded, items=unique, dropped=Counter(loaded.dropped) + duplicates)


def _load(title: str, data: Data[Item], locator: Locator) -> Loaded[Item]:
    located = locator.locate(title, data)
    items: list[Item] = []
    dropped: Counter[str] = Counter()
    for item in located.read():
        if isinstance(item, Dropped):
            dropped[item.reason] += 1
        else:
            items.append(item)
    if not items:
        where = ", ".join(map(str, located.paths)) or "its generator"
        raise HarnessError(f"{title} is empty: no usable row in {where}. Supply a full copy.")
    return Loaded(title, items, dropped, len(items) + dropped.total(), data.size)


def _fault(example: Example, task: Task) -> str | None:
    label = example.label
    if label is None:
        return "it has no label"
    if task.shape is Shape.REGRESSION:
        return None if math.isfinite(label) else f"its label is {label}"
    answers = task.labels if task.shape is Shape.CLASSIFICATION else example.choices
    if len(answers) < 2:
        return "it needs two choices or more"
    if not isinstance(label, int) or not 0 <= label < len(answers):
        return f"its label should be a whole number from 0 to {len(answers) - 1}, not {label!r}"
    if task.shape is Shape.CLOZE and example.blank is None:
        return "a cloze example needs a blank"
    return None
