"""Fine-tunes the model of one run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .._contracts.caveats import Caveat
from .._contracts.errors import summarise
from .._contracts.hashing import digest
from .._contracts.knowledge import Entry, Retriever
from .._contracts.metrics import mean_score
from .._contracts.nn.encoder import Encoder
from .._data.load import Loaded
from .._model.examples import Encoded
from .._model.files import ModelFiles
from .._model.pretrained import Pretrained, load_pretrained, load_tokenizer
from .._plan.inputs import Once
from .._plan.plan import Plan
from .._plan.run import Run
from .._plugins.options import Configured
from .._plugins.registry import Registry
from .._progress import Progress
from .._store.results import ResultStore
from .._training.batches import Matches
from .._training.best_epoch import BestEpoch
from .._training.checkpoint import Checkpoint
from .._training.drift import WeightDrift
from .._training.sharing import Sharing
from .._training.task_model import TaskModel
from .._training.trainer import Trainer
from .encoding import Preprocessor
from .events import Trackers
from .lookup import Lookup
from .retrieval import Retrieval
from .stages import apply_stages


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """A run's model and its encoded examples, ready for the trainer."""

    model: TaskModel
    preprocessor: Preprocessor
    train: Sequence[Encoded]
    validation: Sequence[Encoded]
    matches: Matches | None
    """What the training examples are grouped by, under `--batches shared`."""


@dataclass(frozen=True, kw_only=True)
class Trained:
    """A run's fine-tuned model, with what was measured while it trained."""

    prepared: Prepared
    checkpoint: Checkpoint
    losses: Sequence[float]
    terms: Sequence[float]
    seconds: float
    peak_memory: int
    validation_scores: Sequence[float | None]
    drift: Sequence[dict[str, float]]
    stages: Sequence[dict[str, Any]]
    caveats: Sequence[Caveat]
    """The injector's warnings. It may add more while it predicts."""


class Runner:
    """Trains runs in this process. It holds what they share, such as tokenizers and indexes."""

    def __init__(self, plan: Plan, registry: Registry, progress: Progress) -> None:
        plan.device.prepare()
        self.plan, self.progress = plan, progress
        self.store = ResultStore(plan.request.out, progress)
        self.trackers = Trackers(registry, progress)
        self.sharing = Sharing()
        self._once = Once()

    def trainer(self) -> Trainer:
        return Trainer(
            self.plan.device, self.progress, self.plan.request.token_budget, self.sharing
        )

    def load(self, files: ModelFiles) -> Pretrained:
        tokenizer = self._once(("tokenizer", files), lambda: load_tokenizer(files))
        return load_pretrained(files, tokenizer)

    def pretrain(self, run: Run) -> None:
        """Put the run's stages in the cache. One that fails is not tried again for every task."""

        def apply() -> None:
            with run.cell.method.verifying_source():
                apply_stages(self.load(run.data.model), run, self.trainer())

        if run.data.stages:
            self._once(run.stage_fingerprints[-1], apply)

    def prepare(self, run: Run, pretrained: Pretrained, encoder: Encoder | None = None) -> Prepared:
        """Let the injector wrap the model, add the task's head, and encode the examples."""
        setup, method, data = run.cell.setup, run.cell.method, run.data
        classes = len(setup.task.labels)
        injector = method.injector.plugin
        model = TaskModel(pretrained, injector, data.context, classes, run.seed, encoder)
        retrieval = None
        if method.retriever and data.knowledge:
            retrieval = self._retrieval(method.retriever, data.knowledge)
        preprocessor = Preprocessor(
            encoder=model.encoder,
            lookup=Lookup(method, retrieval, run.seed),
            shape=setup.shape,
            max_length=min(run.schedule.max_length, model.backbone.max_length),
            prompt=setup.task.prompt,
            shuffle=data.shuffle,
        )
        # The training data may be another task's, and is then worded as that task words it.
        for_training, validation = (
            replace(preprocessor, prompt=setup.training_prompt),
            data.validation,
        )
        encode = preprocessor.encode if setup.select == "dev" else for_training.encode
        splits = (data.train, *data.auxiliary)
        return Prepared(
            model=model,
            preprocessor=preprocessor,
            train=[e for split in splits for e in for_training.encode(split.items, split.title)],
            validation=encode(validation.items, validation.title) if validation else (),
            matches=self._matches(run),
        )

    def train(self, run: Run, title: str, on_loss: Callable[[int, float], None]) -> Trained:
        self.pretrain(run)
        trainer, pretrained = self.trainer(), self.load(run.data.model)
        drift = WeightDrift(pretrained.backbone)
        with run.cell.method.verifying_source():
            encoder, stages = apply_stages(pretrained, run, trainer)
            prepared = self.prepare(run, pretrained, encoder)
        if not run.schedule.epochs and pretrained.has_untrained(prepared.model.encoder):
            run.data.context.warn(
                "--epochs 0 leaves its added parameters untrained, so its score says nothing about "
                "the method. Train for an epoch or more.",
                "untrained",
            )
        best, terms = _best_epoch(run, prepared, trainer), list[float]()
        file = self.store.folder / f"{run.training_key}.checkpoint"
        checkpoint = Checkpoint(file, self.plan.request.checkpoint_seconds, self.progress)
        with run.cell.method.verifying_source(), checkpoint.measuring(trainer.device.kind):
            losses = trainer.train(
                prepared.model,
                prepared.train,
                run.schedule,
                run.seed,
                title,
                matches=prepared.matches,
                best=best,
                checkpoint=checkpoint,
                on_loss=on_loss,
                terms=terms,
            )
            return Trained(
                prepared=prepared,
                checkpoint=checkpoint,
                losses=losses,
                terms=terms,
                seconds=checkpoint.seconds,
                peak_memory=checkpoint.peak_memory,
                validation_scores=best.scores if best else [],
                drift=self._measure(drift, prepared.model),
                stages=stages,
                caveats=run.data.context.caveats,
            )

    def _measure(self, drift: WeightDrift, model: TaskModel) -> list[dict[str, float]]:
        try:
            return drift.measure(model)
        except Exception as error:  # A diagnostic must never cost the result.
            self.progress.say(f"warning: the weights' drift is not recorded. {summarise(error)}")
            return []

    def _matches(self, run: Run) -> Matches | None:
        if run.data.grouping is None:
            return None
        retrieval = self._retrieval(*run.data.grouping)
        return [
            entries
            for split in (run.data.train, *run.data.auxiliary)
            for entries in retrieval.hits([e.query for e in split.items], split.title).matches()
        ]

    def _retrieval(self, retriever: Configured[Retriever], knowledge: Loaded[Entry]) -> Retrieval:
        return self._once(
            (digest(retriever.identity), knowledge.digest),
            lambda: Retrieval(retriever, knowledge, self.progress, self.plan.device.kind),
        )


def _best_epoch(run: Run, prepared: Prepared, trainer: Trainer) -> BestEpoch | None:
    if not (examples := prepared.validation):
        return None
    gold = [example.label for example in examples if example.label is not None]
    metrics = run.cell.setup.task.metrics
    return BestEpoch(lambda: mean_score(metrics, gold, prepared.model.predict(examples, trainer)))
