"""Predicts the scored examples with a trained model, which gives the run's `Result`."""

import time
from collections.abc import Sequence

from torch import Tensor

from .._contracts.errors import summarise
from .._contracts.tasks import Shape
from .._model.examples import Encoded
from .._model.heads import Likelihood
from .._plan.run import Run
from .._store.results import Result
from .._training.trainer import Trainer
from .reliance import answers_changed
from .runner import Trained
from .tokenisation import count_made_equal, unknown_share


def predict(run: Run, trained: Trained, trainer: Trainer) -> Result:
    model, preprocessor = trained.prepared.model, trained.prepared.preprocessor
    examples, title = run.data.scored.items, run.data.scored.title
    found = preprocessor.lookup.found(examples, title)
    scored = preprocessor.encode_with(examples, found)
    splits = {"train": trained.prepared.train, "scored": scored}
    started = time.perf_counter()
    scores = model.scores(scored, trainer)
    predictions, normalised = model.head.predict(scores, scored), []
    if model.backbone.decoder and isinstance(model.head, Likelihood):
        normalised = model.head.predict_normalised(scores, scored)
    seconds, changed = time.perf_counter() - started, None
    # Ignoring random facts is only right.
    if run.cell.method.control != "random" and model.encoder.scores_with_knowledge:
        try:
            changed = answers_changed(trained.prepared, examples, found, predictions, trainer)
        except Exception as error:  # A diagnostic must never cost the result.
            trainer.progress.say(
                f"warning: the model was not scored with other examples' facts. {summarise(error)}"
            )
    given = run.cell.method.retrieving
    return Result(
        fingerprint=run.fingerprint,
        row=run.cell.row,
        task=run.cell.setup.key,
        seed=run.seed,
        identity={**run.identity, "scored": run.data.scored.digest},
        predictions=predictions,
        normalised_predictions=normalised,
        probabilities=_probabilities(run, model.head.outputs(scores)),
        losses=[round(loss, 5) for loss in trained.losses],
        loss_terms=[round(term, 5) for term in trained.terms],
        cost={
            "train_seconds": round(trained.seconds, 3),
            "score_seconds": round(seconds, 3),
            "peak_memory_bytes": trained.peak_memory,
            "parameters": sum(parameter.numel() for parameter in model.parameters()),
            "trainable_parameters": sum(p.numel() for p in model.parameters() if p.requires_grad),
            **trainer.sharing.record,
        },
        max_length=preprocessor.max_length,
        truncated={name: sum(e.truncated for e in split) for name, split in splits.items()},
        matched={name: _share_with_knowledge(split) for name, split in splits.items()},
        drift=trained.drift,
        stages=trained.stages,
        environment=trainer.device.environment(),
        validation_scores=trained.validation_scores,
        retrieved=[example.entries for example in scored] if given else (),
        cut_entries=[example.cut_entries for example in scored] if given else (),
        deterministic=run.trains_nothing and not model.is_random,
        knowledge_truncated={
            name: sum(e.knowledge_truncated for e in split) for name, split in splits.items()
        },
        answers_changed=changed,
        unknown_tokens=round(unknown_share(examples, model.backbone.tokenizer), 6),
        made_equal=count_made_equal(examples, scored, model.backbone.tokenizer),
        caveats=list(trained.caveats),
    )


def _probabilities(run: Run, outputs: Tensor) -> list[list[float]]:
    if run.cell.setup.shape is Shape.REGRESSION:
        return []
    return [
        [round(value, 4) for value in row[: len(run.cell.setup.task.labels or example.choices)]]
        for example, row in zip(run.data.scored.items, outputs.tolist(), strict=True)
    ]


def _share_with_knowledge(examples: Sequence[Encoded]) -> float:
    return sum(any(example.knowledge) for example in examples) / len(examples)
