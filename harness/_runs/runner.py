"""Trains a model and scores it, sharing with other runs what can be shared."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .._contracts.knowledge import Entry, Retriever
from .._data.load import Loaded
from .._hashing import digest
from .._leaderboard.metrics import mean_score
from .._model.checkpoint import Checkpoint
from .._model.examples import Encoded
from .._model.pretrained import Pretrained, load_pretrained, load_tokenizer
from .._plugins.options import Configured
from .._progress import Progress
from .._training.batches import Matches
from .._training.best_epoch import BestEpoch
from .._training.drift import drift, snapshot
from .._training.memory import peak_memory
from .._training.resume import Resume
from .._training.task_model import TaskModel
from .._training.trainer import Trainer
from .feed import Feed
from .inputs import Once
from .job import Job
from .plan import Plan
from .retrieval import Retrieval
from .stages import apply_stages
from .store import Result

_RETRIEVED_KEPT = 4


@dataclass(frozen=True, kw_only=True)
class Prepared:
    model: TaskModel
    feed: Feed
    examples: Sequence[Encoded]
    selecting: Sequence[Encoded]
    matches: Matches | None
    """What the examples are grouped by, under `--batches shared`."""


@dataclass(frozen=True, kw_only=True)
class Trained:
    prepared: Prepared
    resume: Resume
    losses: Sequence[float]
    seconds: float
    peak_memory: int
    selecting: Sequence[float | None]
    drift: Sequence[dict[str, float]]
    stages: Sequence[dict[str, Any]]


class Runner:
    def __init__(self, plan: Plan, progress: Progress) -> None:
        plan.device.prepare()
        self._plan, self._progress = plan, progress
        self._once = Once()

    def trainer(self) -> Trainer:
        return Trainer(self._plan.device, self._progress, self._plan.request.token_budget)

    def load(self, checkpoint: Checkpoint) -> Pretrained:
        tokenizer = self._once(("tokenizer", checkpoint), lambda: load_tokenizer(checkpoint))
        return load_pretrained(checkpoint, tokenizer)

    def pretrain(self, job: Job) -> None:
        """Put the job's stages in the cache. One that fails is not tried again for every seed."""
        if job.pretraining:
            self._once(
                job.weights[-1],
                lambda: apply_stages(self.load(job.checkpoint), job, self.trainer()),
            )

    def prepare(self, job: Job, seed: int, pretrained: Pretrained) -> Prepared:
        protocol, method = job.cell.protocol, job.cell.method
        classes = len(protocol.task.labels)
        model = TaskModel(pretrained, method.injector.plugin, job.context, classes, seed)
        retrieval = self._retrieval(method.retriever, job.knowledge) if method.retriever else None
        feed = Feed(
            encoder=model.encoder,
            method=method,
            retrieval=retrieval,
            shape=protocol.shape,
            max_length=min(job.schedule.max_length, model.backbone.max_length),
            seed=seed,
        )
        splits = (job.train, *job.auxiliary)
        examples = [one for split in splits for one in feed.encode(split.items, split.title)]
        selecting = feed.encode(job.selecting.items, job.selecting.title) if job.selecting else ()
        return Prepared(
            model=model,
            feed=feed,
            examples=examples,
            selecting=selecting,
            matches=self._matches(job),
        )

    def train(
        self, job: Job, seed: int, title: str, on_loss: Callable[[int, float], None]
    ) -> Trained:
        self.pretrain(job)
        trainer, schedule = self.trainer(), job.schedule
        pretrained = self.load(job.checkpoint)
        original = snapshot(pretrained.backbone)
        stages = apply_stages(pretrained, job, trainer)
        with job.cell.method.verifying_source():
            prepared = self.prepare(job, seed, pretrained)
        model, best = prepared.model, _best_epoch(job, prepared, trainer)
        with job.cell.method.verifying_source(), peak_memory(trainer.device.kind) as peak:
            request = self._plan.request
            file = request.out / "runs" / f"{job.key(seed)}.checkpoint"
            resume = Resume(file, request.checkpoint_seconds, self._progress)
            losses = trainer.train(
                model,
                prepared.examples,
                schedule,
                seed,
                title,
                matches=prepared.matches,
                best=best,
                resume=resume,
                on_loss=on_loss,
            )
            return Trained(
                resume=resume,
                seconds=resume.seconds,
                peak_memory=peak(),
                prepared=prepared,
                losses=losses,
                drift=drift(original, model.backbone),
                selecting=best.scores if best else [],
                stages=stages,
            )

    def score(self, job: Job, trained: Trained) -> Result:
        model, feed = trained.prepared.model, trained.prepared.feed
        scored = feed.encode(job.scored.items, job.scored.title)
        splits = {"train": trained.prepared.examples, "scored": scored}
        started = time.perf_counter()
        predictions = model.predict(scored, self.trainer())
        return Result(
            fingerprint=job.fingerprint(feed.seed),
            row=job.cell.row,
            task=job.cell.protocol.key,
            seed=feed.seed,
            identity=job.training | {"scored": job.scored.digest},
            predictions=predictions,
            losses=[round(loss, 5) for loss in trained.losses],
            cost={
                "train_seconds": round(trained.seconds, 3),
                "score_seconds": round(time.perf_counter() - started, 3),
                "peak_memory_bytes": trained.peak_memory,
                "parameters": sum(parameter.numel() for parameter in model.parameters()),
            },
            max_length=feed.max_length,
            cut={name: sum(one.cut for one in own) for name, own in splits.items()},
            matched={name: _matched(own) for name, own in splits.items()},
            drift=trained.drift,
            stages=trained.stages,
            environment=self._plan.device.environment(),
            selecting=trained.selecting,
            retrieved=[
                [hit.entry for hit in hits[:_RETRIEVED_KEPT]]
                for hits in feed.hits(job.scored.items, job.scored.title)
            ],
        )

    def _matches(self, job: Job) -> Matches | None:
        if job.grouping is None:
            return None
        retrieval = self._retrieval(*job.grouping)
        return [
            entries
            for split in (job.train, *job.auxiliary)
            for entries in retrieval.hits([one.query for one in split.items], split.title).matches()
        ]

    def _retrieval(self, retriever: Configured[Retriever], knowledge: Loaded[Entry]) -> Retrieval:
        return self._once(
            (digest(retriever.identity), knowledge.digest),
            lambda: Retrieval(retriever, knowledge, self._progress),
        )


def _best_epoch(job: Job, prepared: Prepared, trainer: Trainer) -> BestEpoch | None:
    if not (examples := prepared.selecting):
        return None
    gold = [example.label for example in examples if example.label is not None]
    metrics = job.cell.protocol.task.metrics
    return BestEpoch(lambda: mean_score(metrics, gold, prepared.model.predict(examples, trainer)))


def _matched(examples: Sequence[Encoded]) -> float:
    return sum(bool(example.knowledge) for example in examples) / len(examples)
