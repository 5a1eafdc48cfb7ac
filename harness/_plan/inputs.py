"""The data and models of one command, each found and read once."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np

from .._contracts.data import Data, Generated, Item
from .._contracts.errors import Caveat, HarnessError, MissingInputError
from .._contracts.generators import Generation, Generator
from .._contracts.hashing import derive_seed
from .._contracts.knowledge import Entry, FromTask, GoldFacts, KnowledgeSource, Triple
from .._contracts.metrics import check_metrics
from .._contracts.models import Model
from .._contracts.tasks import Example, Task, without_facts
from .._data.facts import pool_facts, share_in_source
from .._data.load import Loaded, load_items, load_split, load_triples
from .._data.locate import Locator
from .._data.own.naming import GENERATED, POOL, is_own
from .._data.own.task import own_task
from .._data.prepared import load_parsed
from .._data.splits import Fold, hold_out, make_folds
from .._model.files import ModelFiles, Outline, open_model_files, outline_of
from .._plugins.options import configure_class
from .._plugins.registry import Registry
from .._progress import Progress
from .leaks import without_repeats

FOR_DOCUMENTS = "bm25"
"""The default retriever where the knowledge is documents."""


class GeneratedTask:
    """Nothing is read or made until a split or the knowledge is asked for."""

    def __init__(self, spec: str, task: Task, generator: type[Generator], locator: Locator) -> None:
        configured, self._locator = configure_class(generator, spec), locator
        self._generator = configured.plugin
        options = configured.label.removeprefix(configured.name).replace(":", ", ")
        task = self._generator.adjust(task)
        train: Data[Example] = Data(origins=(Generated(lambda: self._made.train),))
        dev: Data[Example] = Data(
            origins=(Generated(lambda: (*self._made.dev, *self._made.caveats)),)
        )
        self.task = replace(
            task,
            title=f"{task.title} ({options[2:]})" if options else task.title,
            splits=({"train": train} if generator.makes_training else {})
            | {"dev": dev, **task.splits},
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
        if not self._made.knowledge:
            raise _no_knowledge(self.task.title)
        data = Data(origins=(Generated(lambda: self._made.knowledge),))
        return KnowledgeSource(title=self._made.knowledge_title, data=data)


def _no_knowledge(task: str) -> HarnessError:
    return HarnessError(
        f"{task} comes with no knowledge. Give --knowledge a folder of documents, or a file."
    )


Value = TypeVar("Value")


class Once:
    """A cache of work that runs share. It remembers a failure too, so none is repeated."""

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
    """Loads tasks, knowledge and model files by name, and remembers them."""

    def __init__(
        self, registry: Registry, data_dir: Path | None, progress: Progress, *, download: bool
    ) -> None:
        self.registry = registry
        self.progress = progress
        self._locator = Locator(data_dir, progress, download=download)
        self._download = download
        self._once, self._once_per_division = Once(), Once()

    def is_own(self, task: str) -> bool:
        return task not in self.registry.tasks and not self.generated(task) and is_own(task)

    def generated(self, spec: str) -> GeneratedTask | None:
        """If the task has a generator, whose options may follow its name."""
        if (name := spec.partition(":")[0]) not in self.registry.tasks:
            return None
        if (generator := (task := self.registry.tasks[name]).generator) is None:
            return None
        if not issubclass(generator, Generator):
            raise HarnessError(f"The generator of {name} must be a subclass of harness.Generator.")
        return self._once(
            ("generated", spec), lambda: GeneratedTask(spec, task, generator, self._locator)
        )

    def task(self, name: str) -> Task:
        """A plugin's, a folder's or a Hub data set's."""
        if self.is_own(name):
            task = self._once(
                ("task", name), lambda: own_task(name, self.progress, download=self._download)
            )
        elif generated := self.generated(name):
            task = generated.task
        else:
            task = self.registry.tasks[name]
        check_metrics(task.metrics, task.shape)
        return task

    def task_with(self, name: str, knowledge: str | None) -> Task:
        """The task, with the retriever that suits the knowledge which the user has named."""
        task = self.task(name)
        return replace(task, retriever=FOR_DOCUMENTS) if self.has_documents(knowledge) else task

    def has_documents(self, knowledge: str | None) -> bool:
        with suppress(MissingInputError):  # An absent file is reported with the other inputs.
            return bool(knowledge) and self.source(str(knowledge)).documents
        return False

    def options_of(self, knowledge: str | None) -> Mapping[str, Mapping[str, object]]:
        with suppress(MissingInputError):
            return self.source(knowledge).options if knowledge else {}
        return {}

    def split(self, task: str, split: str) -> Loaded[Example]:
        return self._once(
            ("split", task, split),
            lambda: load_split(self.task(task), split, self._locator),
        )

    def training(
        self, task: str, scored: str, split: str | None, limit: int | None, select: str
    ) -> tuple[Loaded[Example], Loaded[Example] | None]:
        """The training set from `task`, and any validation set, for scoring the task `scored`.

        `split` is the one that is scored, and is None if nothing will be trained on this data.
        """

        def load() -> tuple[Loaded[Example], Loaded[Example] | None]:
            train = _adapt(self.split(task, "train"), task, self.task(task), self.task(scored))
            validation = self.split(scored, "dev") if select == "dev" else None
            for unseen in filter(None, [self.split(scored, split), validation]) if split else ():
                train = without_repeats(train, unseen.items, same_task=task == scored)
                if not train.items:
                    raise HarnessError(
                        f"Every example of {train.title} repeats one of {unseen.title}, so none is "
                        "left to train on. Give it examples of its own."
                    )
            train = sample(train, limit)
            if select == "holdout":
                train, validation = hold_out(train)
                train = without_repeats(train, validation.items, same_task=True)
            return train, validation

        return self._once_per_division(("training", task, scored, split, limit, select), load)

    def folds(self, task: str, count: int) -> list[Fold]:
        def make() -> list[Fold]:
            found = self.available_splits(task)
            # Only the test split may be absent, and the table says which splits it has.
            names = [n for n in self.task(task).splits if n in ("train", "dev", *found)]
            names.sort(key=lambda name: (name != "train", name != "dev", name))
            return make_folds(self.task(task), {n: self.split(task, n) for n in names}, count)

        return self._once(("folds", task, count), make)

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

    def source(self, name: str) -> KnowledgeSource:
        if not name:
            raise _no_knowledge("The task")
        if name.startswith(GENERATED) and (made := self.generated(name.removeprefix(GENERATED))):
            return made.source
        if not name.startswith(POOL):
            return self.registry.source(name)
        task = name.removeprefix(POOL)
        return KnowledgeSource(
            title=f"{self.task(task).title}'s pool of facts", data=GoldFacts(task)
        )

    def knowledge(self, name: str) -> Loaded[Entry]:
        return self._once(("knowledge", name), lambda: self._load_knowledge(name))

    def triples(self, name: str) -> Loaded[Triple]:
        source = self.source(name)
        if not isinstance(data := source.data, Data):
            return Loaded(source.title, [], {}, 0, None)
        return self._once(
            ("triples", name), lambda: load_triples(source.title, data, self._locator)
        )

    def _load_knowledge(self, name: str) -> Loaded[Entry]:
        source = self.source(name)
        if isinstance(source.data, GoldFacts):
            return self._pooled_facts(source.title, source.data.task)
        if not isinstance(source.data, FromTask):
            return load_parsed(source.title, source.data, self._locator)
        split = self.split(source.data.task, "train")
        entries = list(dict.fromkeys(source.data.convert(list(map(without_facts, split.items)))))
        return Loaded(source.title, entries, {}, len(entries), None, split.caveats)

    def _pooled_facts(self, title: str, task: str) -> Loaded[Entry]:
        splits = [self.split(task, split) for split in self.task(task).splits]
        entries = pool_facts(example for split in splits for example in split.items)
        if not entries:
            raise HarnessError(
                f"Cannot make {title}, since this copy of {self.task(task).title} has no gold "
                "facts. Use its official files, or name another source with --knowledge."
            )
        caveats = [caveat for split in splits for caveat in split.caveats]
        return Loaded(title, entries, {}, len(entries), None, caveats)

    def share_in_source(self, split: Loaded[Example], source: Loaded[Entry]) -> float | None:
        """How much of the split's gold facts the source has. None if there are no gold facts."""
        key = ("facts", split.title, split.digest, source.digest)
        return self._once(key, lambda: share_in_source(split.items, source.items))

    def fetch(self, model: Model) -> Path:
        """Its folder. An adapter, which only `model_files` takes, is refused."""
        self._announce(model)
        return model.folder

    def _announce(self, model: Model) -> None:
        if model.local_folder() is None:
            if not self._download:
                raise MissingInputError(f"The model {model} is not cached, and will be downloaded.")
            self.progress.say(f"Downloading {model}")

    def outline(self, model: Model) -> Outline | None:
        """By its config, which also refuses an unsupported model before its weights are fetched."""

        def read() -> Outline | None:
            base = model.base if model.local_folder() else model
            config = self._opened(base).config if base.local_folder() else base.hub_config()
            # Without a config the model cannot be had at all, which fetching it will report.
            return outline_of(model, config) if config else None

        return self._once(("outline", model), read)

    def model_files(self, model: Model) -> ModelFiles:
        def open_files() -> ModelFiles:
            self.outline(model)
            self._announce(model)
            self.fetch(model.base)
            return self._opened(model)

        return self._once(("files", model), open_files)

    def _opened(self, model: Model) -> ModelFiles:
        return self._once(("opened", model), lambda: open_model_files(model))


def sample(split: Loaded[Example], limit: int | None) -> Loaded[Example]:
    """Random, since files are often sorted, and the same for every row and seed."""
    total = len(split.items)
    if limit is None or limit >= total:
        return split
    chosen = np.random.default_rng(derive_seed(0, "limit")).permutation(total)[:limit]
    note = f"{split.title}: --limit kept {limit:,} of {total:,} training examples."
    return replace(
        split,
        items=[split.items[i] for i in sorted(chosen)],
        caveats=[*split.caveats, Caveat(note, "data")],
    )


def _adapt(split: Loaded[Example], name: str, source: Task, target: Task) -> Loaded[Example]:
    if left_out := target.resembles.get(name):
        remaining = [example for row, example in enumerate(split.items) if row not in left_out]
        count = len(split.items) - len(remaining)
        note = f"{split.title}: {count} rows that resemble scored ones are left out."
        split = replace(split, items=remaining, caveats=[*split.caveats, Caveat(note, "data")])
    if source.labels != target.labels:
        # The same classes in another order, as in RTE and WNLI.
        numbers: dict[object, int] = dict(enumerate(map(target.labels.index, source.labels)))
        split = replace(split, items=[replace(e, label=numbers[e.label]) for e in split.items])
    return split
