"""Tasks that are made from options, together with their own knowledge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from .configurable import Configurable
from .data import Data, Item
from .errors import Caveat
from .knowledge import Entry
from .tasks import Example, Task


class Loader(Protocol):
    """How a `Generator` reads a data set."""

    def __call__(self, title: str, data: Data[Item]) -> Sequence[Item]:
        """Find the data set's files, and return what its reader yields."""


@dataclass(frozen=True, kw_only=True)
class Generation:
    """What a `Generator` makes."""

    train: Sequence[Example] = ()
    dev: Sequence[Example]
    knowledge: Sequence[Entry]
    """The task's default knowledge source."""
    knowledge_title: str
    caveats: Sequence[Caveat] = ()
    """Warnings on the scored examples, such as what was left out of them."""


@dataclass(frozen=True)
class Generator(Configurable):
    """Makes a task's data. A subclass's fields are options, as in `--task facts:count=200`."""

    makes_training: ClassVar[bool] = True
    """Unset this if the task has no training split, or has it in its `splits`."""

    def generate(self, load: Loader) -> Generation:
        raise NotImplementedError(f"{type(self).__name__} must define generate()")

    def note(self) -> str:
        """Printed under every table that has the task with these options."""
        return ""

    def adjust(self, task: Task) -> Task:
        """The task as these options change it, such as with another prompt."""
        return task
