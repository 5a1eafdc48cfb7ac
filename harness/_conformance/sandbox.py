"""The real planner and trainer, on synthetic inputs, with nothing downloaded or kept."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest import SkipTest
from unittest.mock import patch

from .._contracts.configurable import Configurable
from .._contracts.data import Data
from .._contracts.knowledge import Entry, Triple
from .._contracts.models import Model
from .._contracts.tasks import Example, Shape, Task
from .._data.load import Loaded
from .._plan.inputs import Inputs
from .._plan.loading import load_runs
from .._plan.plan import make_plan
from .._plan.request import Request
from .._plan.run import Run
from .._plugins.options import configure
from .._plugins.registry import Catalog, Registry
from .._progress import Progress
from . import synthetic

if TYPE_CHECKING:
    from torch import Tensor

    from .._model.examples import Encoded
    from .._run.runner import Runner, Trained


class Sandbox:
    """Trains the plugin under test in a temporary folder."""

    def __init__(self, registry: Registry, *, decoder: bool = False) -> None:
        self.registry, self.decoder = registry, decoder
        self._trials: dict[tuple[str, Shape], Trial] = {}

    @cached_property
    def folder(self) -> Path:
        folder = tempfile.mkdtemp()
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    @contextmanager
    def empty_cache(self) -> Iterator[None]:
        with patch.dict(os.environ, HARNESS_CACHE=tempfile.mkdtemp(dir=self.folder)):
            yield

    def trained(self, injector: str, shape: Shape) -> Trial:
        """One training serves all the checks that only look at it."""
        if (injector, shape) not in self._trials:
            self._trials[injector, shape] = self.train(injector, shape)
        return self._trials[injector, shape]

    @cached_property
    def model(self) -> Path:
        return synthetic.save_model(self.folder / "model")

    @cached_property
    def _trained_model(self) -> Path:
        if not self.decoder:
            return self.model
        return synthetic.save_model(self.folder / "decoder", decoder=True)

    def offline(self, catalog: Catalog[Any], spec: str) -> str:
        """`spec`, with the tiny model for any option that names a model."""
        plugin: Configurable = configure(catalog, spec, {}).plugin
        names = [
            field.name for field in fields(plugin) if isinstance(getattr(plugin, field.name), Model)
        ]
        return ":".join([spec, *(f"{name}={self.model}" for name in names)])

    def train(
        self,
        injector: str,
        shape: Shape,
        *,
        variant: int = 0,
        interrupted: bool = False,
        task: tuple[Task, list[Example]] | None = None,
    ) -> Trial:
        """A few steps on synthetic examples, or on those of `task`."""
        from .._run.runner import Runner

        labels = ("no", "yes") if shape is Shape.CLASSIFICATION else ()
        metric = "pearson" if shape is Shape.REGRESSION else "accuracy"
        made = Task(title="Check", shape=shape, metrics=(metric,), labels=labels, splits={})
        definition, examples = task or (made, synthetic.examples(shape, 12, 0))
        inputs = _Synthetic(self.registry, definition, examples, variant)
        request = Request(
            injectors=[self.offline(self.registry.injectors, injector)],
            task=[_TASK],
            retrievers=["window"],
            model=[str(self._trained_model)],
            preset="quick",
            seeds=1,
            epochs=2,
            lr=[1e-3],
            batch_size=[4],
            formulation="cloze",
            device="cpu",
            precision="fp32",
            out=Path(tempfile.mkdtemp(dir=self.folder)),
            checkpoint_seconds=0 if interrupted else 3600,
        )
        plan = make_plan(request, inputs)
        [run] = load_runs(plan, plan.cells[-1], inputs)
        if self.decoder and run.data.unsupported:
            raise SkipTest(run.data.unsupported)
        # A stage's own settings suit a large corpus, and would change next to nothing here.
        stages = [
            replace(s, epochs=2, batch_size=32, learning_rate=max(s.learning_rate, 1e-3))
            for s in run.data.stages
        ]
        run = replace(run, data=replace(run.data, stages=stages))
        runner = Runner(plan, inputs.registry, Progress())
        # With an empty cache, a second training repeats the stages. No check reads forgetting.
        with self.empty_cache(), patch("harness._run.stages.general_loss", return_value=None):
            if interrupted:
                with suppress(_StoppedError):
                    runner.train(run, "", _stop_halfway)
            return Trial(run, runner, runner.train(run, "", lambda step, loss: None))


@dataclass(frozen=True)
class Trial:
    """A finished training in the sandbox."""

    run: Run
    runner: Runner
    trained: Trained

    @property
    def examples(self) -> list[Encoded]:
        return list(self.trained.prepared.train[: len(self.run.data.train.items)])

    def scores(self, examples: list[Encoded] | None = None) -> Tensor:
        return self.trained.prepared.model.scores(examples or self.examples, self.runner.trainer())


class _StoppedError(Exception):
    """Stands for a kill."""


def _stop_halfway(step: int, loss: float) -> None:
    if step == 4:
        raise _StoppedError


_TASK = "the check's task"


class _Synthetic(Inputs):
    """Whatever source or task an injector asks for, it gets a synthetic one."""

    def __init__(
        self, registry: Registry, task: Task, examples: list[Example], variant: int
    ) -> None:
        stand_in = replace(
            task, splits=dict.fromkeys(("train", "dev"), Data(origins=())), train_on={}, settings={}
        )
        super().__init__(registry.with_task(_TASK, stand_in), None, Progress(), download=False)
        self._shape, self._examples, self._variant = task.shape, examples, variant

    def split(self, task: str, split: str) -> Loaded[Example]:
        is_checked = task == _TASK
        items = (
            self._examples if is_checked else synthetic.examples(self._shape, 8, 1 + self._variant)
        )
        return Loaded(task, items, {}, len(items), None)

    def training(
        self, task: str, scored: str, split: str | None, limit: int | None, select: str
    ) -> tuple[Loaded[Example], Loaded[Example] | None]:
        """The checks look at the training examples, which are therefore the scored ones too."""
        return super().training(task, scored, None, limit, select)

    def knowledge(self, name: str) -> Loaded[Entry]:
        entries = synthetic.entries(self._variant)
        return Loaded(name, [Entry(*entry) for entry in entries], {}, len(entries), None)

    def triples(self, name: str) -> Loaded[Triple]:
        triples = synthetic.entries(self._variant)
        return Loaded(name, triples, {}, len(triples), None)


def require(condition: object, advice: str) -> None:
    """Not `assert`, which `python -O` removes."""
    if not condition:
        raise AssertionError(advice)
