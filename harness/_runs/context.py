"""The context that an injector is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from .._contracts.knowledge import Entry
from .._contracts.tasks import Example, Shape
from .._data.load import Loaded
from .._errors import HarnessError, MissingInputError
from .inputs import Inputs

Item = TypeVar("Item")


@dataclass(kw_only=True)
class RunContext:
    """Notes all that an injector reads, since that belongs in the fingerprint."""

    shape: Shape
    task: str
    trained_on: str
    inputs: Inputs
    default_knowledge: str
    sources: dict[str, Loaded[Entry]] = field(default_factory=dict)
    splits: dict[str, Loaded[Example]] = field(default_factory=dict)
    fingerprinted: bool = False
    missing: list[str] | None = None
    """In a dry run, collects what is absent, so that the injector goes on to ask for the rest."""

    def knowledge(self, name: str | None = None) -> Sequence[Entry]:
        name = name or self.default_knowledge
        return self._read(self.sources, name, lambda: self.inputs.knowledge(name))

    def examples(self, task: str) -> Sequence[Example]:
        return self._read(self.splits, task, lambda: self.inputs.split(task, "train"))

    def _read(
        self, read: dict[str, Loaded[Item]], name: str, load: Callable[[], Loaded[Item]]
    ) -> Sequence[Item]:
        if name not in read:
            if self.fingerprinted:
                raise HarnessError(
                    f"The injector first asked for {name!r} in wrap(), too late for the run's "
                    "fingerprint. Ask the context for it in stages() too."
                )
            try:
                read[name] = load()
            except MissingInputError as error:
                if self.missing is None:
                    raise
                self.missing.append(str(error))
                return ()
        return read[name].items
