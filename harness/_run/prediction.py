"""Predicts the scored examples with a trained model, which gives the run's `Result`."""

import time
from collections.abc import Sequence

from .._model.examples import Encoded
from .._plan.run import Run
from .._store.results import Result
from .._training.trainer import Trainer
from .runner import Trained

_RETRIEVED_STORED = 4


def predict(run: Run, trained: Trained, trainer: Trainer) -> Result:
    model, preprocessor = trained.prepared.model, trained.prepared.preprocessor
    examples, title = run.data.scored.items, run.data.scored.title
    scored = preprocessor.encode(examples, title)
    splits = {"train": trained.prepared.train, "scored": scored}
    started = time.perf_counter()
    predictions = model.predict(scored, trainer)
    return Result(
        fingerprint=run.fingerprint,
        row=run.cell.row,
        task=run.cell.setup.key,
        seed=run.seed,
        identity={**run.identity, "scored": run.data.scored.digest},
        predictions=predictions,
        losses=[round(loss, 5) for loss in trained.losses],
        cost={
            "train_seconds": round(trained.seconds, 3),
            "score_seconds": round(time.perf_counter() - started, 3),
            "peak_memory_bytes": trained.peak_memory,
            "parameters": sum(parameter.numel() for parameter in model.parameters()),
        },
        max_length=preprocessor.max_length,
        truncated={name: sum(e.truncated for e in split) for name, split in splits.items()},
        matched={name: _share_with_knowledge(split) for name, split in splits.items()},
        drift=trained.drift,
        stages=trained.stages,
        environment=trainer.device.environment(),
        validation_scores=trained.validation_scores,
        retrieved=[
            [hit.entry for hit in hits[:_RETRIEVED_STORED]]
            for hits in preprocessor.hits(examples, title)
        ],
        caveats=list(trained.caveats),
    )


def _share_with_knowledge(examples: Sequence[Encoded]) -> float:
    return sum(bool(example.knowledge) for example in examples) / len(examples)
