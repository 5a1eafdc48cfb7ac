"""A kept model, rebuilt with its retriever and knowledge."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from .._contracts.errors import HarnessError, MissingInputError
from .._contracts.metrics import name_answer
from .._contracts.models import Model
from .._contracts.nn.encoder import Description
from .._contracts.results import WITH_GOLD_FACTS
from .._contracts.tasks import Example, Prompt, Shape
from .._model.casting import in_fp32
from .._model.examples import Encoded
from .._model.files import ModelFiles
from .._model.pretrained import Pretrained, load_architecture, load_pretrained, load_tokenizer
from .._model.prompting import Prompting
from .._plan.context import RunContext
from .._plan.device import Device, choose_device
from .._plan.inputs import Inputs
from .._plan.methods import Method
from .._plugins.combination import configure_injector
from .._plugins.options import configure
from .._run.encoding import Lookup, Preprocessor
from .._run.generation import generate
from .._run.kept_models import Manifest, kept_options
from .._run.kept_weights import load_kept_weights
from .._run.memory import prepare_process
from .._run.retrieval import Retrieval
from .._run.task_model import TaskModel
from .._run.trainer import Trainer


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """A kept model's answer to one example. The fields are the keys of `predict --json`."""

    prediction: float | str
    """An index, -1 for a tie, the number regressed, or the generated answer."""
    answer: str
    outputs: Sequence[float]
    """The probability of each class or candidate, or the number regressed."""
    cut: bool
    knowledge: Sequence[str]


class Rebuilt(NamedTuple):
    method: Method
    context: RunContext
    pretrained: Pretrained
    model: TaskModel
    stored: Collection[Tensor]
    """Its weights that come from the kept folder, and not from the model that it is based on."""


def rebuild(
    folder: Path,
    manifest: Manifest,
    inputs: Inputs,
    knowledge: str | None = None,
    device: Device | None = None,
) -> Rebuilt:
    """The injector wraps the model as it did in training, and the kept weights go in.

    Without a device, a base is in full precision if its files are.
    """
    registry, kept = inputs.registry, manifest.retriever
    retriever = (
        configure(registry.retrievers, kept.name, kept_options(kept, folder)) if kept else None
    )
    options = kept_options(manifest.injector, folder)
    configured = configure_injector(registry.injectors, manifest.injector.name, options)
    method = Method(configured, retriever, manifest.control, manifest.query == "candidate")
    for part, recorded in zip(method.parts, (manifest.injector, kept), strict=False):
        if recorded and manifest.has_changed(recorded, part):
            inputs.progress.say(
                f"warning: {part.name}, or a model or library that it uses, has changed since "
                "this model was trained, so its predictions may differ from the run's."
            )
    context = RunContext(
        inputs,
        shape=Shape(manifest.shape),
        task=manifest.task,
        trained_on=manifest.trained_on,
        knowledge=knowledge or manifest.knowledge,
        limit=manifest.limit,
        select=manifest.select,
        split=manifest.split,
    )
    if manifest.base:
        files, on = base_files(folder, manifest, inputs), device or Device("cpu", "fp32")
        held_as = manifest.weights if device or files.saved_as == "4bit" else "fp32"
        tokenizer = load_tokenizer(ModelFiles(folder))
        pretrained = load_pretrained(files, tokenizer, held_as, on.kind, on.precision)
    else:
        pretrained = load_architecture(ModelFiles(folder), manifest.heads)
    model = TaskModel(pretrained, configured.plugin, context, len(manifest.labels), manifest.seed)
    stored = load_kept_weights(folder, model, pretrained.original if manifest.base else ())
    return Rebuilt(method, context, pretrained, model, stored)


def base_files(folder: Path, manifest: Manifest, inputs: Inputs) -> ModelFiles:
    base = Model(str(manifest.base))
    fix = f"Put that model back, or give its place as `base` in {folder / 'run.json'}."
    needs = f"{folder} has only the weights that differ from those of {base}"
    try:
        files = inputs.model_files(base)
    except MissingInputError as error:
        raise HarnessError(f"{needs}, which is not here. {fix}") from error
    if base.digest != manifest.base_digest:
        raise HarnessError(f"{needs}, whose files have changed since. {fix}")
    return files


class Predictor:
    """Answers and explains new examples with a kept model."""

    def __init__(
        self, folder: Path, manifest: Manifest, inputs: Inputs, knowledge: str | None, device: str
    ) -> None:
        self._manifest = manifest
        chosen = choose_device(device, manifest.precision)
        prepare_process(chosen)
        method, context, _, self._model, _ = rebuild(folder, manifest, inputs, knowledge, chosen)
        retriever = method.retriever
        retrieval = None
        if retriever:
            source = inputs.knowledge(knowledge or manifest.knowledge)
            if source.digest != manifest.knowledge_digest and not knowledge:
                raise HarnessError(
                    f"{source.title} is not the copy that this model was trained with. Point "
                    f"--data-dir at that one, or pass --knowledge {manifest.knowledge} to use this."
                )
            retrieval = Retrieval(retriever, source, inputs.progress, chosen.kind)
        elif knowledge:
            raise HarnessError(f"{manifest.row} retrieves nothing. Leave out --knowledge.")

        self._trainer = Trainer(chosen, inputs.progress, manifest.token_budget)
        self._lookup = Lookup(method, retrieval, manifest.seed)
        asked = (
            manifest.trained_on,
            manifest.task,
            manifest.split,
            manifest.limit,
            manifest.select,
        )
        self._preprocessor = Preprocessor(
            encoder=self._model.encoder,
            shape=context.shape,
            max_length=min(manifest.max_length, self._model.backbone.max_length),
            prompting=Prompting.of(
                self._model.backbone.tokenizer,
                context.shape,
                ModelFiles(folder).chat_template if manifest.chat else None,
                prompt=Prompt(*manifest.prompt) if manifest.prompt else None,
                shuffle=manifest.shuffle,
                shots=manifest.shots,
                solved=inputs.training(*asked)[0].items if manifest.shots else (),
            ),
            decoding=manifest.decoding,
        )

    def predict(self, examples: Sequence[Example]) -> list[Prediction]:
        if self._manifest.control in WITH_GOLD_FACTS and not any(
            example.facts for example in examples
        ):
            raise HarnessError(
                f"{self._manifest.row} is a control that reads each example's gold facts, and the "
                "input has none. Give it examples that have them, or use a model that retrieves."
            )
        encoded = self._encode(examples)
        if self._manifest.decoding:
            answers = generate(self._model, encoded, self._preprocessor, self._trainer)
            return [
                _described(item, a.text, a.text, [])
                for item, a in zip(encoded, answers, strict=True)
            ]
        scores = self._model.scores(encoded, self._trainer)
        head = self._model.head
        each = zip(
            examples, encoded, head.predict(scores, encoded), head.outputs(scores), strict=True
        )
        return [self._prediction(*parts) for parts in each]

    def influences(self, example: Example) -> list[tuple[float, Description]]:
        """Section 6.6: the Euclidean distance that the outputs move without each description.

        For generation, the output is the probability per token of the model's own answer.
        """
        if self._manifest.decoding:
            example = replace(example, answers=(self.predict([example])[0].answer,))
        given = self._lookup.knowledge([example], "the input")
        [full] = self._preprocessor.encode_answered([example], given)
        without, descriptions = self._model.encoder.without, full.descriptions
        variants = [
            replace(
                full,
                knowledge=[
                    without(facts, facts.index(left_out)) if left_out in facts else facts
                    for facts in full.knowledge
                ],
            )
            for left_out in descriptions
        ]
        # In fp32, since a description can move the outputs by less than bf16 rounds them.
        exact = replace(self._trainer, device=replace(self._trainer.device, precision="fp32"))
        with in_fp32(self._model):
            outputs = self._model.head.outputs(self._model.scores([full, *variants], exact))
        distances = (outputs[1:] - outputs[0]).norm(dim=-1).tolist()
        return sorted(zip(distances, descriptions, strict=True), key=lambda pair: -pair[0])

    def _encode(self, examples: Sequence[Example]) -> list[Encoded]:
        return self._preprocessor.encode(examples, self._lookup.knowledge(examples, "the input"))

    def _prediction(
        self, example: Example, encoded: Encoded, prediction: float, outputs: Tensor
    ) -> Prediction:
        names = self._manifest.labels or example.choices
        shown = [round(value, 6) for value in outputs[: len(names) or 1].tolist()]
        return _described(encoded, prediction, name_answer(prediction, names), shown)


def _described(
    encoded: Encoded, prediction: float | str, answer: str, outputs: Sequence[float]
) -> Prediction:
    given = [fact.text[: fact.characters] for fact in encoded.descriptions]
    return Prediction(
        prediction=prediction,
        answer=answer,
        outputs=outputs,
        cut=encoded.truncated,
        knowledge=given,
    )
