"""Fine-tunes the model of one run on its task."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from .._contracts.knowledge import Entry, Retriever
from .._contracts.metrics import mean_score
from .._contracts.nn.encoder import Encoder
from .._contracts.tasks import Example
from .._data.load import Loaded
from .._model.examples import Encoded
from .._model.pretrained import Pretrained
from .._plan.run import Run
from .._plugins.options import Configured
from .checkpoint import BestEpoch, Checkpoint
from .encoding import Lookup, Preprocessor
from .retrieval import Retrieval
from .task_model import TaskModel
from .trainer import Matches, Trainer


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
            prompt=cell.task.prompt,
            shuffle=run.shuffle,
        )
        # The training data may be another task's, and is then worded as that task words it.
        for_training = replace(self.preprocessor, prompt=cell.training_prompt)
        splits = (run.train, *run.auxiliary) if cell.fine_tunes else ()
        self.train = [e for split in splits for e in self._encode(split, for_training)]
        self.validation: Sequence[Encoded] = ()
        if run.validation:
            preprocessor = self.preprocessor if cell.select == "dev" else for_training
            self.validation = self._encode(run.validation, preprocessor)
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
        self.drift: Sequence[dict[str, float]] = ()

    def _encode(self, split: Loaded[Example], preprocessor: Preprocessor) -> list[Encoded]:
        return preprocessor.encode(split.items, self.lookup.knowledge(split.items, split.title))

    def fit(
        self,
        trainer: Trainer,
        checkpoint: Checkpoint,
        title: str,
        on_loss: Callable[[int, float], None],
    ) -> None:
        model, run, best = self.model, self.run, None
        if examples := self.validation:
            gold = [example.label for example in examples if example.label is not None]
            metrics = run.cell.task.metrics
            best = BestEpoch(lambda: mean_score(metrics, gold, model.predict(examples, trainer)))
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
