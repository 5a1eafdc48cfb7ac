"""The context that an injector is given."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from .._contracts.errors import Caveat, HarnessError, MissingInputError
from .._contracts.knowledge import Entry, Triple
from .._contracts.tasks import Example, Shape, without_facts
from .._data.load import Loaded
from .._data.own.naming import GENERATED
from .inputs import Inputs
from .leaks import without_repeats

Item = TypeVar("Item")


class RunContext:
    """The core's `harness.Context`. It records what the injector reads, for the fingerprint."""

    def __init__(
        self,
        inputs: Inputs,
        *,
        shape: Shape,
        task: str,
        trained_on: str,
        knowledge: str,
        limit: int | None,
        select: str,
        split: str = "dev",
        missing: list[str] | None = None,
    ) -> None:
        """In a dry run, `missing` collects absent inputs so that the injector asks for the rest."""
        self.shape = shape
        self._inputs, self._task, self._trained_on = inputs, task, trained_on
        self._knowledge, self._limit, self._select = knowledge, limit, select
        self._split, self._missing = split, missing
        self._sealed, self._allows_names = False, True
        self.sources: dict[str, Loaded[Entry]] = {}
        self.triple_sources: dict[str, Loaded[Triple]] = {}
        self.splits: dict[str, Loaded[Example]] = {}
        self.caveats: list[Caveat] = []

    @property
    def reads_generated(self) -> bool:
        """Whether it read knowledge that was made with the task, to state what the task asks."""
        return any(name.startswith(GENERATED) for name in self.sources)

    def seal(self, *, allows_names: bool) -> None:
        """The fingerprint is made now, so nothing may be read that is not in it."""
        self._sealed, self._allows_names = True, allows_names

    @property
    def task(self) -> str:
        return self._read_name("task", self._task)

    @property
    def trained_on(self) -> str:
        return self._read_name("trained_on", self._trained_on)

    def knowledge(self, name: str | None = None) -> Sequence[Entry]:
        name = name or self._knowledge
        return self._read(self.sources, name, lambda: self._inputs.knowledge(name))

    def triples(self, name: str | None = None) -> Sequence[Triple]:
        name = name or self._knowledge
        self.knowledge(name)  # So that its title and its warnings reach the table.
        return self._read(self.triple_sources, name, lambda: self._inputs.triples(name))

    def examples(self, task: str) -> Sequence[Example]:
        examples = self._read(self.splits, task, lambda: self._training_examples(task))
        return list(map(without_facts, examples))

    def warn(self, text: str, kind: str = "plugin") -> None:
        if (caveat := Caveat(text, kind)) not in self.caveats:
            self.caveats.append(caveat)

    def _training_examples(self, task: str) -> Loaded[Example]:
        inputs, validation = self._inputs, None
        split = inputs.split(task, "train")
        if "train" in inputs.task(self._trained_on).splits:
            train, validation = inputs.training(
                self._trained_on, self._task, self._split, self._limit, self._select
            )
            # By content, since one data set can have two names.
            if split.digest == inputs.split(self._trained_on, "train").digest:
                return train
        for unseen in filter(None, [inputs.split(self._task, self._split), validation]):
            split = without_repeats(split, unseen.items, same_task=False)
        return split

    def _read_name(self, attribute: str, name: str) -> str:
        if not self._allows_names:
            raise HarnessError(
                f"The injector read context.{attribute} outside stages(), although it sets "
                "reads_task_name = False. Set that to True."
            )
        return name

    def _read(
        self, read: dict[str, Loaded[Item]], name: str, load: Callable[[], Loaded[Item]]
    ) -> Sequence[Item]:
        if name not in read:
            if self._sealed:
                raise HarnessError(
                    f"The injector first asked for {name!r} in wrap(), too late for the run's "
                    "fingerprint. Ask the context for it in stages() too."
                )
            try:
                read[name] = load()
            except MissingInputError as error:
                if self._missing is None:
                    raise
                self._missing.append(str(error))
                return ()
        return read[name].items
