"""Trains a model and scores it, sharing with other runs what can be shared."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._hashing import digest
from .._model.checkpoint import Checkpoint
from .._model.examples import Encoded
from .._model.pretrained import Pretrained, load_pretrained, load_tokenizer
from .._progress import Progress
from .._training.drift import drift, snapshot
from .._training.task_model import TaskModel
from .._training.trainer import Trainer
from .feed import Feed
from .inputs import Once
from .job import Job
from .plan import Plan
from .retrieval import Retrieval
from .stages import apply_stages
from .store import Result


@dataclass(frozen=True, kw_only=True)
class Trained:
    model: TaskModel
    feed: Feed
    losses: Sequence[float]
    seconds: float
    cut: int
    matched: float
    drift: Sequence[dict[str, float]]
    stages: Sequence[dict[str, Any]]


class Runner:
    def __init__(self, plan: Plan, progress: Progress) -> None:
        plan.device.prepare()
        self._trainer = Trainer(plan.device, progress, plan.request.token_budget)
        self._once = Once()

    def load(self, checkpoint: Checkpoint) -> Pretrained:
        tokenizer = self._once(("tokenizer", checkpoint), lambda: load_tokenizer(checkpoint))
        return load_pretrained(checkpoint, tokenizer)

    def train(self, job: Job, seed: int, title: str) -> Trained:
        protocol, method, trainer = job.cell.protocol, job.cell.method, self._trainer
        if job.pretraining:
            # Through `_once`, so that a stage that fails is not tried again for every seed.
            self._once(
                job.weights[-1], lambda: apply_stages(self.load(job.checkpoint), job, trainer)
            )
        pretrained = self.load(job.checkpoint)
        original = snapshot(pretrained.backbone)
        stages = apply_stages(pretrained, job, trainer)

        classes = len(protocol.task.labels)
        model = TaskModel(pretrained, method.injector.plugin, job.context, classes, seed)
        feed = Feed(
            encoder=model.encoder,
            method=method,
            retrieval=self._retrieval(job),
            shape=protocol.shape,
            max_length=min(protocol.schedule.max_length, model.backbone.max_length),
            seed=seed,
        )
        splits = (job.train, *job.auxiliary)
        examples = [
            example for split in splits for example in feed.encode(split.items, split.title)
        ]
        started = time.perf_counter()
        losses = trainer.train(model, examples, protocol.schedule, seed, title)
        return Trained(
            seconds=time.perf_counter() - started,
            model=model,
            feed=feed,
            losses=losses,
            cut=sum(example.cut for example in examples),
            matched=_matched(examples),
            drift=drift(original, model.backbone),
            stages=stages,
        )

    def score(self, job: Job, trained: Trained) -> Result:
        examples = trained.feed.encode(job.scored.items, job.scored.title)
        started = time.perf_counter()
        predictions = trained.model.predict(examples, self._trainer)
        return Result(
            fingerprint=job.fingerprint(trained.feed.seed),
            row=job.cell.row,
            task=job.cell.protocol.name,
            seed=trained.feed.seed,
            identity=job.training | {"scored": job.scored.digest},
            predictions=predictions,
            losses=[round(loss, 5) for loss in trained.losses],
            cost={
                "train_seconds": round(trained.seconds, 3),
                "score_seconds": round(time.perf_counter() - started, 3),
                "parameters": sum(parameter.numel() for parameter in trained.model.parameters()),
            },
            max_length=trained.feed.max_length,
            cut={"train": trained.cut, "scored": sum(example.cut for example in examples)},
            matched={"train": trained.matched, "scored": _matched(examples)},
            drift=trained.drift,
            stages=trained.stages,
            environment=self._trainer.device.environment(),
        )

    def _retrieval(self, job: Job) -> Retrieval | None:
        if (retriever := job.cell.method.retriever) is None:
            return None
        return self._once(
            (digest(retriever.identity), job.knowledge.digest),
            lambda: Retrieval(retriever, job.knowledge, self._trainer.progress),
        )


def _matched(examples: Sequence[Encoded]) -> float:
    return sum(bool(example.knowledge) for example in examples) / len(examples)
