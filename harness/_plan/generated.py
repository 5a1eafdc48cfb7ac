"""A task whose data a `Generator` makes, from the options in the task's name."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from .._contracts.data import Data, Generated, Item
from .._contracts.generators import Generation, Generator
from .._contracts.knowledge import KnowledgeSource
from .._contracts.tasks import Task
from .._data.load import load_items
from .._data.locate import Locator
from .._data.own.naming import GENERATED
from .._plugins.options import configure_class


class GeneratedTask:
    """Nothing is read or made until a split or the knowledge is asked for."""

    def __init__(self, spec: str, task: Task, generator: type[Generator], locator: Locator) -> None:
        configured, self._locator = configure_class(generator, spec), locator
        self._generator = configured.plugin
        options = configured.label.removeprefix(configured.name).replace(":", ", ")
        self.task = replace(
            task,
            title=f"{task.title} ({options[2:]})" if options else task.title,
            splits={
                "train": Data(origins=(Generated(lambda: self._made.train),)),
                "dev": Data(origins=(Generated(lambda: (*self._made.dev, *self._made.caveats)),)),
            },
            knowledge=f"{GENERATED}{spec}",
            note=self._generator.note() or task.note,
            generator=None,
        )

    @cached_property
    def _made(self) -> Generation:
        def load(title: str, data: Data[Item]) -> Sequence[Item]:
            return load_items(title, data, self._locator.locate(title, data)).items

        return self._generator.generate(load)

    @property
    def source(self) -> KnowledgeSource:
        data = Data(origins=(Generated(lambda: self._made.knowledge),))
        return KnowledgeSource(title=self._made.knowledge_title, data=data)
