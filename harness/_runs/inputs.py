"""The data and models of one command, each found and read once."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from .._contracts.knowledge import Entry
from .._contracts.tasks import Example
from .._data.load import Loaded, load_knowledge, load_split
from .._data.locate import Locator
from .._errors import MissingInputError
from .._hashing import derive_seed
from .._model.checkpoint import Checkpoint, find_checkpoint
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
        self._registry = registry
        self._locator = Locator(data_dir, progress, download=download)
        self._progress = progress
        self._download = download
        self._once = Once()

    def split(self, task: str, split: str, limit: int | None = None) -> Loaded[Example]:
        whole = self._once(
            ("split", task, split),
            lambda: load_split(self._registry.tasks[task], split, self._locator),
        )
        if limit is None or limit >= len(whole.items):
            return whole
        return self._once(("sample", task, split, limit), lambda: _sample(whole, limit))

    def available_splits(self, task: str) -> dict[str, Loaded[Example]]:
        """The task's splits that can be had. It is an error only if none can."""
        found, missing = {}, []
        for split in self._registry.tasks[task].splits:
            try:
                found[split] = self.split(task, split)
            except MissingInputError as error:
                missing.append(error)
        if not found:
            raise missing[0]
        for absent in missing:
            self._progress.say(f"warning: {absent}")
        return found

    def knowledge(self, name: str) -> Loaded[Entry]:
        return self._once(
            ("knowledge", name),
            lambda: load_knowledge(self._registry.knowledge[name], self._locator),
        )

    def checkpoint(self, model: str) -> Checkpoint:
        return self._once(
            ("model", model),
            lambda: find_checkpoint(model, self._progress, download=self._download),
        )


def _sample(split: Loaded[Example], count: int) -> Loaded[Example]:
    """Random, since files are often sorted, and the same for every row and seed."""
    order = np.random.default_rng(derive_seed(0, "limit")).permutation(len(split.items))
    return replace(split, items=[split.items[index] for index in sorted(order[:count])])
