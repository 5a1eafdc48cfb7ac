"""Fine-tunes the model of one run on its task."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from torch import Tensor

from .._contracts.knowledge import Entry, Retriever
from .._contracts.metrics import mean_score
from .._contracts.nn.encoder import Encoder
from .._contracts.tasks import Example, Shape
from .._data.load import Loaded
from .._model.examples import Encoded
from .._model.pretrained import Pretrained
from .._model.prompting import Prompting
from .._plan.run import Run
from .._plugins.options import Configured
from .batches import Matches
from .checkpoint import BestEpoch, Checkpoint
from .encoding import Given, Lookup, Preprocessor
from .generation import generate
from .retrieval import Retrieval
from .task_model import TaskModel
from .trainer import Trainer


class FineTuning:
    """A run's model with its encoded examples and, after `fit`, what was measured as it trained."""

    def __init__(
        self,
        run: Run,
        pretrained: Pretrained,
        encoder: Encoder | None,
        retrieval: Callable[[Configured[Retriever], Loaded[Entry]], Retrieval],
    ) -> None:
        """The injector wraps the model, unless a stage has already made its `encoder`."""
        cell, method = run.cell, run.cell.method
        self.run = run
        self.model = TaskModel(
            pretrained,
            method.injector.plugin,
            run.context,
            len(cell.task.labels),
            run.seed,
            encoder,
        )
        if not cell.fine_tunes and pretrained.has_untrained(self.model.encoder):
            run.context.warn(
                "its added parameters are never trained, so its score says nothing about the "
                "method. Train on the task for an epoch or more.",
                "untrained",
            )
        search = None
        if method.retriever and run.knowledge:
            search = retrieval(method.retriever, run.knowledge)
        self.lookup = Lookup(method, search, run.seed)
        self.preprocessor = Preprocessor(
            encoder=self.model.encoder,
            shape=cell.shape,
            max_length=min(run.schedule.max_length, self.model.backbone.max_length),
            prompting=Prompting.of(
                self.model.backbone.tokenizer,
                cell.shape,
                run.chat,
                prompt=cell.task.prompt,
                shuffle=run.shuffle,
                shots=run.plan.request.shots,
                solved=run.solved.items if run.solved else (),
            ),
            decoding=cell.decoding if cell.shape is Shape.GENERATION else None,
        )
        # The training data may be another task's, and is then worded as that task words it.
        wording = replace(self.preprocessor.prompting, prompt=cell.training_prompt)
        for_training = replace(self.preprocessor, prompting=wording)
        splits = (run.train, *run.auxiliary) if cell.fine_tunes else ()
        self.train = [
            e for s in splits for e in for_training.encode_answered(s.items, self._knowledge(s))
        ]
        self.validation: Sequence[Encoded] = ()
        if run.validation:
            preprocessor = self.preprocessor if cell.select == "dev" else for_training
            self.validation = preprocessor.encode(
                run.validation.items, self._knowledge(run.validation)
            )
        self.matches: Matches | None = None
        """What the training examples are grouped by, under `--batches shared`."""
        if run.grouping:
            grouping = retrieval(*run.grouping)
            hits = (grouping.hits([e.query for e in s.items], s.title) for s in splits)
            self.matches = [entries for found in hits for entries in found.matches()]

        self.losses: Sequence[float] = ()
        self.terms: list[float] = []
        self.validation_scores: Sequence[float | None] = ()
        self.seconds, self.peak_memory = 0.0, 0
        self.stages: Sequence[dict[str, Any]] = ()
        self.unchanged: Collection[Tensor] = ()
        """Under `--keep-models`, the weights that are still the pretrained model's."""
        self.drift: Sequence[dict[str, float]] = ()

    def _knowledge(self, split: Loaded[Example]) -> list[Given]:
        return self.lookup.knowledge(split.items, split.title)

    def _validate(self, examples: Sequence[Example], trainer: Trainer) -> float | None:
        metrics, gold = self.run.cell.task.metrics, [e.answers or e.label for e in examples]
        if not self.preprocessor.decoding:
            return mean_score(metrics, gold, self.model.predict(self.validation, trainer))
        answers = generate(self.model, self.validation, self.preprocessor, trainer)
        return mean_score(metrics, gold, [answer.text for answer in answers])

    def fit(
        self,
        trainer: Trainer,
        checkpoint: Checkpoint,
        title: str,
        on_loss: Callable[[int, float], None],
    ) -> None:
        model, run, best = self.model, self.run, None
        if run.validation:
            best = BestEpoch(partial(self._validate, run.validation.items, trainer))
        # An injector may freeze everything, and a task need not add a head.
        can_train = any(parameter.requires_grad for parameter in model.parameters())
        with checkpoint.measuring(trainer.device.kind):
            self.losses = trainer.train(
                model,
                self.train,
                run.schedule if can_train else replace(run.schedule, epochs=0),
                run.seed,
                title,
                matches=self.matches,
                best=best,
                checkpoint=checkpoint,
                on_loss=on_loss,
                terms=self.terms,
            )
            self.seconds, self.peak_memory = checkpoint.seconds, checkpoint.peak_memory
        self.validation_scores = best.scores if best else ()
