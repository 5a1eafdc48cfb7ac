"""Trains and scores one run, sharing with the others what can be shared."""

import time
from collections.abc import Sequence
from dataclasses import replace

from .._contracts.injectors import RetrievingInjector
from .._contracts.tasks import Example
from .._data.load import Loaded
from .._hashing import digest
from .._model.checkpoint import Checkpoint
from .._model.encoder import Description
from .._model.examples import Encoded, encode_examples
from .._model.pretrained import Pretrained, load_tokenizer
from .._model.tokenizer import Tokenizer
from .._progress import Progress
from .._training.task_model import TaskModel
from .._training.trainer import Trainer
from .inputs import Once
from .job import Job
from .plan import Plan
from .retrieval import Retrieval
from .stages import apply_stages
from .store import Result


class Runner:
    def __init__(self, plan: Plan, progress: Progress) -> None:
        plan.device.prepare()
        self._trainer = Trainer(plan.device, progress, plan.request.token_budget)
        self._once = Once()

    def load(self, checkpoint: Checkpoint) -> Pretrained:
        tokenizer = self._once(("tokenizer", checkpoint), lambda: load_tokenizer(checkpoint))
        return Pretrained(checkpoint, tokenizer)

    def run(self, job: Job, seed: int, title: str) -> Result:
        cell, trainer = job.cell, self._trainer
        # Through `_once`, so that a stage that fails is not tried again for every seed.
        stages = self._once(
            ("stages", job.weights[-1]),
            lambda: apply_stages(self.load(job.checkpoint), job, trainer) if job.stages else [],
        )
        pretrained = self.load(job.checkpoint)
        apply_stages(pretrained, job, trainer)
        model = TaskModel(pretrained, cell.method.injector.plugin, cell.task, job.context, seed)

        max_length = min(cell.schedule.max_length, model.backbone.max_length)
        text_length, tokenizer = model.encoder.text_length(max_length), model.backbone.tokenizer
        train = self._encode(job, job.train, tokenizer, text_length, seed)
        scored = self._encode(job, job.scored, tokenizer, text_length, seed)

        started = time.perf_counter()
        losses = trainer.train(model, train, cell.schedule, seed, title)
        trained = time.perf_counter()
        predictions = model.predict(scored, trainer)
        return Result(
            fingerprint=job.fingerprint(seed),
            row=cell.row,
            task=cell.task_name,
            seed=seed,
            identity=job.identity,
            predictions=predictions,
            losses=[round(loss, 5) for loss in losses],
            cost={
                "train_seconds": round(trained - started, 3),
                "score_seconds": round(time.perf_counter() - trained, 3),
                "parameters": sum(parameter.numel() for parameter in model.parameters()),
            },
            max_length=max_length,
            cut={"train": sum(e.cut for e in train), "scored": sum(e.cut for e in scored)},
            stages=stages,
            environment=trainer.device.environment(),
        )

    def _encode(
        self, job: Job, split: Loaded[Example], tokenizer: Tokenizer, length: int, seed: int
    ) -> Sequence[Encoded]:
        encoded = encode_examples(split.items, tokenizer, length)
        injector, retriever = job.cell.method.injector.plugin, job.cell.method.retriever
        if not (retriever and isinstance(injector, RetrievingInjector)):
            return encoded

        key = (digest(retriever.identity), job.knowledge.digest)
        progress = self._trainer.progress
        retrieval = self._once(key, lambda: Retrieval(retriever, job.knowledge, progress))
        queries = [example.query for example in split.items]
        hits = self._once((key, split.digest), lambda: retrieval.hits(queries, split.title))
        chosen = [
            [
                retrieval.entries[hit.entry].text
                for hit in hits.best(i, q, seed, injector.max_knowledge)
            ]
            for i, q in enumerate(queries)
        ]
        texts = list(dict.fromkeys(text for some in chosen for text in some))
        descriptions = {
            text: Description(text, ids[: injector.description_length])
            for text, ids in zip(texts, tokenizer.encode(texts), strict=True)
        }
        return [
            replace(example, knowledge=[descriptions[text] for text in some])
            for example, some in zip(encoded, chosen, strict=True)
        ]
