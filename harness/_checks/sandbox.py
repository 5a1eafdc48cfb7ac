"""The real planner and trainer, on a tiny random model and synthetic inputs."""

from __future__ import annotations

import os
import random
import shutil
import string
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

import numpy as np

from .._contracts.data import Data
from .._contracts.knowledge import Entry, Triple
from .._contracts.models import Model
from .._contracts.stages import Edit, ModelStage
from .._contracts.tasks import Decoding, Example, Shape, Task
from .._data.load import Loaded
from .._plan.inputs import Inputs, Once
from .._plan.loading import load_runs
from .._plan.plan import make_plan
from .._plan.request import Request
from .._plan.run import Run
from .._plugins.options import Configured, configure
from .._plugins.registry import Catalog, Registry
from .._progress import Progress

if TYPE_CHECKING:
    from torch import Tensor

    from .._model.examples import Encoded
    from .._run.fine_tuning import FineTuning
    from .._run.runner import Runner

_VERBS = ("help", "push", "call", "thank", "follow", "warn")
_NOUNS = ("bird", "horse", "goat", "frog", "sheep", "mouse")
_FEELINGS = ("good", "happy", "angry", "calm")


def save_model(folder: Path, *, decoder: bool = False) -> Path:
    import torch
    import transformers

    from .._model.architecture import quietly

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "the", "it", "feels"]
    tokens += [*_VERBS, *_NOUNS, *_FEELINGS]
    tokens += [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
    config = {
        "vocab_size": len(tokens),
        "hidden_size": 32,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "intermediate_size": 64,
        # Weights this large let a mistake show in the output.
        "initializer_range": 0.2,
    }
    with torch.random.fork_rng(), quietly():
        torch.manual_seed(0)
        if decoder:
            model: Any = transformers.LlamaForCausalLM(transformers.LlamaConfig.from_dict(config))
        else:
            model = transformers.BertForPreTraining(transformers.BertConfig.from_dict(config))
        model.save_pretrained(folder)
    tokenizer: Any = transformers.BertTokenizer(vocab={token: i for i, token in enumerate(tokens)})
    if decoder:  # As most decoders' tokenizers are: with no padding, mask or separator token.
        tokenizer.backend_tokenizer.post_processor = None
        tokenizer = transformers.TokenizersBackend(
            tokenizer_object=tokenizer.backend_tokenizer, eos_token="[SEP]", unk_token="[UNK]"
        )
    tokenizer.save_pretrained(folder)
    return folder


def synthetic_entries(variant: int = 0) -> list[Triple]:
    """Keys have different numbers of entries, and two verbs have none. Variants share the keys."""
    facts = (
        (f"{verb} the {noun}", place, _FEELINGS[(place + variant) % 4])
        for number, verb in enumerate(_VERBS[:4])
        for noun in _NOUNS
        for place in range(1 + number % 3)
    )
    return [
        Triple.of(Entry(f"{head}. It feels {feeling}.", head), f"feeling {place}", feeling)
        for head, place, feeling in facts
    ]


def synthetic_examples(shape: Shape, count: int, seed: int) -> list[Example]:
    """Of different lengths, and with two or three candidates."""
    pick, made = random.Random(seed).choice, []
    for number in range(count):
        who, whom, label = pick(_NOUNS), pick(_NOUNS), number % 2
        text = f"the {who} {_VERBS[number % 6]} the {whom}." + " it feels calm." * (number % 3)
        choices = (f"the {who}", "happy frog", "goat")[: 2 + number // 2 % 2]
        match shape:
            case Shape.CLOZE:
                blank = (len(text) + 1, len(text) + 3)
                example = Example(
                    f"{text} it feels good.", label=label, choices=choices, blank=blank
                )
            case Shape.MULTIPLE_CHOICE:
                example = Example(text, "it feels good.", label=label, choices=choices)
            case Shape.GENERATION:
                example = Example(text, answers=(f"the {who} feels {_FEELINGS[label]}",))
            case _:
                example = Example(text, f"it feels {_FEELINGS[label]}.", label=label)
        made.append(replace(example, entities=(who, whom)))
    return made


class Sandbox:
    """Trains the plugin under test in a temporary folder."""

    def __init__(self, registry: Registry, *, decoder: bool = False) -> None:
        self.registry, self.decoder = registry, decoder
        self._once = Once()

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
        return self._once((injector, shape), lambda: self.train(injector, shape))

    def trained_again(self, injector: str, shape: Shape) -> tuple[Trial, bool]:
        """A second training, which a check may change, and whether it scored as the first did."""

        def train() -> tuple[Trial, bool]:
            first = self.trained(injector, shape).scores()
            random.random(), np.random.random()  # As another run in the same process might.
            return (trial := self.train(injector, shape)), trial.scores().equal(first)

        return self._once((injector, shape, "again"), train)

    @cached_property
    def model(self) -> Path:
        return save_model(self.folder / "model")

    @cached_property
    def _decoder(self) -> Path:
        return save_model(self.folder / "decoder", decoder=True)

    def offline(self, catalog: Catalog[Any], spec: str) -> str:
        """`spec`, with the tiny model for each option whose default is a model.

        One whose field has the metadata `pretrained` cannot work with random weights.
        """

        def model_options(configured: Configured[Any]) -> Iterator[str]:
            for field in fields(configured.plugin):
                is_random = isinstance(field.default, Model) and not field.metadata.get(
                    "pretrained"
                )
                if is_random and isinstance(getattr(configured.plugin, field.name), Model):
                    yield field.name
            for option, inner in configured.wrapped.items():
                yield from (f"{option}.{name}" for name in model_options(inner))

        names = model_options(configure(catalog, spec, {}))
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
        metric = {Shape.REGRESSION: "pearson", Shape.GENERATION: "match"}.get(shape, "accuracy")
        decoding = Decoding(max_tokens=6) if shape is Shape.GENERATION else None
        made = Task(
            title="Check",
            shape=shape,
            metrics=(metric,),
            labels=labels,
            splits={},
            decoding=decoding,
        )
        definition, examples = task or (made, synthetic_examples(shape, 12, 0))
        inputs = _Synthetic(self.registry, definition, examples, variant)
        request = Request(
            injectors=[self.offline(self.registry.injectors, injector)],
            task=[_TASK],
            retrievers=["window"],
            model=[str(self._decoder if self.decoder or shape is Shape.GENERATION else self.model)],
            forgetting="none",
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
        [run] = load_runs(plan, plan.cells[-1])
        needs_decoder = not run.cell.method.injector.plugin.why_unsupported(
            replace(run.model.info, decoder=True), shape
        )
        if run.unsupported and (self.decoder or needs_decoder or not run.cell.fine_tunes):
            raise SkipTest(run.unsupported)
        run, runner = replace(run, stages=list(map(_for_a_check, run.stages))), Runner(plan)
        # With an empty cache, a second training repeats the stages.
        with self.empty_cache():
            if interrupted:
                with suppress(_StoppedError):
                    runner.train(run, "", _stop_halfway)
            return Trial(run, runner, runner.train(run, "", lambda step, loss: None))


def _for_a_check(stage: ModelStage) -> ModelStage:
    """A stage's own settings suit a large corpus, and would change next to nothing here."""
    if isinstance(stage, Edit):
        return stage
    if written := stage.augmentation:  # Writing is slow, even for a tiny model.
        stage = replace(stage, augmentation=replace(written, passages=written.passages[:2]))
    return replace(stage, epochs=2, batch_size=32, learning_rate=max(stage.learning_rate, 1e-3))


@dataclass(frozen=True)
class Trial:
    """A finished training in the sandbox."""

    run: Run
    runner: Runner
    tuned: FineTuning

    @cached_property
    def examples(self) -> list[Encoded]:
        examples = self.run.scored.items
        given = self.tuned.lookup.knowledge(examples, "")
        return self.tuned.preprocessor.encode_answered(examples, given)

    def scores(self, examples: list[Encoded] | None = None) -> Tensor:
        return self.tuned.model.scores(examples or self.examples, self.runner.trainer())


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
            task,
            splits=dict.fromkeys(("train", "dev"), Data(origins=())),
            train_on={},
            settings={},
            knowledge="synthetic",
        )
        super().__init__(registry.with_task(_TASK, stand_in), None, Progress(), download=False)
        self._shape, self._examples, self._variant = task.shape, examples, variant

    def split(self, task: str, split: str) -> Loaded[Example]:
        is_checked = task == _TASK
        items = (
            self._examples if is_checked else synthetic_examples(self._shape, 8, 1 + self._variant)
        )
        return Loaded(task, items, {}, len(items), None)

    def training(
        self, task: str, scored: str, split: str | None, limit: int | None, select: str
    ) -> tuple[Loaded[Example], Loaded[Example] | None]:
        """The checks look at the training examples, which are therefore the scored ones too."""
        return super().training(task, scored, None, limit, select)

    def knowledge(self, name: str) -> Loaded[Entry]:
        entries = synthetic_entries(self._variant)
        return Loaded(name, [Entry(*entry) for entry in entries], {}, len(entries), None)

    def triples(self, name: str) -> Loaded[Triple]:
        triples = synthetic_entries(self._variant)
        return Loaded(name, triples, {}, len(triples), None)


def require(condition: object, advice: str) -> None:
    """Not `assert`, which `python -O` removes."""
    if not condition:
        raise AssertionError(advice)
