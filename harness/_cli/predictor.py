"""A kept model, rebuilt with its retriever and knowledge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor

from .._contracts.errors import HarnessError
from .._contracts.metrics import name_answer
from .._contracts.nn.encoder import Description
from .._contracts.tasks import Example, Prompt, Shape
from .._model.examples import Encoded
from .._model.files import ModelFiles
from .._model.pretrained import load_architecture
from .._plan.context import RunContext
from .._plan.device import choose_device
from .._plan.inputs import Inputs
from .._plan.methods import Method
from .._run.encoding import Lookup, Preprocessor
from .._run.kept_models import Manifest, load_kept_weights, restore_plugin
from .._run.memory import prepare_process
from .._run.retrieval import Retrieval
from .._run.task_model import TaskModel
from .._run.trainer import Trainer


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """A kept model's answer to one example. The fields are the keys of `predict --json`."""

    prediction: float
    """As a leaderboard holds it: an index, -1 for a tie, or the number regressed."""
    answer: str
    outputs: Sequence[float]
    """The probability of each class or candidate, or the number regressed."""
    cut: bool
    knowledge: Sequence[str]


class Predictor:
    """Answers and explains new examples with a kept model."""

    def __init__(
        self, folder: Path, manifest: Manifest, inputs: Inputs, knowledge: str | None, device: str
    ) -> None:
        registry, self._manifest = inputs.registry, manifest
        kept = manifest.retriever
        retriever = restore_plugin(registry.retrievers, kept, folder) if kept else None
        configured = restore_plugin(registry.injectors, manifest.injector, folder)
        method = Method(configured, retriever, manifest.control, manifest.query == "candidate")
        for part, stored in zip(method.parts, (manifest.injector, kept), strict=False):
            if stored and manifest.has_changed(stored, part):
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
        chosen = choose_device(device, manifest.precision)
        prepare_process(chosen)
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

        pretrained = load_architecture(ModelFiles(folder), manifest.heads)
        injector, classes = method.injector.plugin, len(manifest.labels)
        self._model = TaskModel(pretrained, injector, context, classes, manifest.seed)
        load_kept_weights(folder, self._model)
        self._trainer = Trainer(chosen, inputs.progress, manifest.token_budget)
        self._lookup = Lookup(method, retrieval, manifest.seed)
        self._preprocessor = Preprocessor(
            encoder=self._model.encoder,
            shape=context.shape,
            max_length=min(manifest.max_length, self._model.backbone.max_length),
            prompt=Prompt(*manifest.prompt) if manifest.prompt else None,
            shuffle=manifest.shuffle,
        )

    def predict(self, examples: Sequence[Example]) -> list[Prediction]:
        if self._manifest.control == "gold" and not any(example.facts for example in examples):
            raise HarnessError(
                f"{self._manifest.row} is a control that reads each example's gold facts, and the "
                "input has none. Give it examples that have them, or use a model that retrieves."
            )
        encoded = self._encode(examples)
        scores = self._model.scores(encoded, self._trainer)
        head = self._model.head
        each = zip(
            examples, encoded, head.predict(scores, encoded), head.outputs(scores), strict=True
        )
        return [self._prediction(*parts) for parts in each]

    def influences(self, example: Example) -> list[tuple[float, Description]]:
        """Section 6.6: the Euclidean distance that the outputs move without each description."""
        [full] = self._encode([example])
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
        outputs = self._model.head.outputs(self._model.scores([full, *variants], exact))
        distances = (outputs[1:] - outputs[0]).norm(dim=-1).tolist()
        return sorted(zip(distances, descriptions, strict=True), key=lambda pair: -pair[0])

    def _encode(self, examples: Sequence[Example]) -> list[Encoded]:
        return self._preprocessor.encode(examples, self._lookup.knowledge(examples, "the input"))

    def _prediction(
        self, example: Example, encoded: Encoded, prediction: float, outputs: Tensor
    ) -> Prediction:
        names = self._manifest.labels or example.choices
        return Prediction(
            prediction=prediction,
            answer=name_answer(prediction, names),
            outputs=[round(value, 6) for value in outputs[: len(names) or 1].tolist()],
            cut=encoded.truncated,
            knowledge=[fact.text[: fact.characters] for fact in encoded.descriptions],
        )
