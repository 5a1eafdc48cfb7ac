"""The data and models of one command, each found and read once."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from .._contracts.knowledge import Entry, FromTask
from .._contracts.models import Model
from .._contracts.tasks import Example, Task
from .._data.load import Loaded, load_knowledge, load_split
from .._data.locate import Locator
from .._errors import MissingInputError
from .._hashing import derive_seed
from .._model.checkpoint import Checkpoint, open_checkpoint
from .._own.finding import own_task
from .._own.naming import is_own
from .._plugins.registry import Registry
from .._progress import Progress

Value = TypeVar("Value")


class Once:
    """Remembers what each piece of shared work gave, a failure included."""

    def __init__(self) -> None:
        self._outcomes: dict[Hashable, Any] = {}

    def __call__(self, key: Hashable, work: Callable[[], Value]) -> Value:
        if key not in self._outcomes:
            try:
                self._outcomes[key] = work()
            except Exception as error:
                self._outcomes[key] = error
        if isinstance(self._outcomes[key], Exception):
            raise self._outcomes[key]
        return cast(Value, self._outcomes[key])


class Inputs:
    def __init__(
        self, registry: Registry, data_dir: Path | None, progress: Progress, *, download: bool
    ) -> None:
        self.registry = registry
        self.progress = progress
        self._locator = Locator(data_dir, progress, download=download)
        self._download = download
        self._once = Once()

    def is_own(self, task: str) -> bool:
        return task not in self.registry.tasks and is_own(task)

    def task(self, name: str) -> Task:
        """A plugin's, a folder's or a Hub data set's."""
        if not self.is_own(name):
            return self.registry.tasks[name]
        return self._once(
            ("task", name), lambda: own_task(name, self.progress, download=self._download)
        )

    def split(self, task: str, split: str) -> Loaded[Example]:
        return self._once(
            ("split", task, split),
            lambda: load_split(self.task(task), split, self._locator),
        )

    def training(self, task: str, scored: str, limit: int | None) -> Loaded[Example]:
        """`task`'s training split, made fit to train for the task `scored`."""
        source, target = self.task(task), self.task(scored)
        return self._once(
            ("training", task, scored, limit),
            lambda: sample(_adapt(self.split(task, "train"), task, source, target), limit),
        )

    def available_splits(self, task: str) -> dict[str, Loaded[Example]]:
        """The task's splits that can be had. It is an error only if none can."""
        found, missing = {}, []
        for split in self.task(task).splits:
            try:
                found[split] = self.split(task, split)
            except MissingInputError as error:
                missing.append(error)
        if not found:
            raise missing[0]
        for absent in missing:
            self.progress.say(f"warning: {absent}")
        return found

    def knowledge(self, name: str) -> Loaded[Entry]:
        return self._once(("knowledge", name), lambda: self._load_knowledge(name))

    def _load_knowledge(self, name: str) -> Loaded[Entry]:
        source = self.registry.source(name)
        if not isinstance(source.data, FromTask):
            return load_knowledge(source.title, source.data, self._locator)
        split = self.split(source.data.task, "train")
        entries = list(dict.fromkeys(source.data.convert(split.items)))
        return Loaded(source.title, entries, {}, len(entries), None, split.notes)

    def fetch(self, model: Model) -> Path:
        if model.local_folder() is None:
            if not self._download:
                raise MissingInputError(f"The model {model} is not cached, and will be downloaded.")
            self.progress.say(f"Downloading {model}")
        return model.folder

    def checkpoint(self, model: Model) -> Checkpoint:
        self._once(("fetch", model), lambda: self.fetch(model))
        return self._once(("checkpoint", model), lambda: open_checkpoint(model))


def sample(split: Loaded[Example], limit: int | None) -> Loaded[Example]:
    """Random, since files are often sorted, and the same for every row and seed."""
    total = len(split.items)
    if limit is None or limit >= total:
        return split
    kept = np.random.default_rng(derive_seed(0, "limit")).permutation(total)[:limit]
    note = f"{split.title}: --limit kept {limit:,} of {total:,} training examples."
    return replace(split, items=[split.items[i] for i in sorted(kept)], notes=[*split.notes, note])


def _adapt(split: Loaded[Example], name: str, source: Task, target: Task) -> Loaded[Example]:
    if left_out := target.resembles.get(name):
        kept = [example for row, example in enumerate(split.items) if row not in left_out]
        count = len(split.items) - len(kept)
        note = f"{split.title}: {count} rows that resemble scored ones are left out."
        split = replace(split, items=kept, notes=[*split.notes, note])
    if source.labels != target.labels:
        # The same classes in another order, as in RTE and WNLI.
        numbers: dict[object, int] = dict(enumerate(map(target.labels.index, source.labels)))
        split = replace(split, items=[replace(e, label=numbers[e.label]) for e in split.items])
    return split
