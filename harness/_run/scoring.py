"""Scores a trained model, which gives the run's `Result`."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from torch import Tensor

from .._contracts.answers import ANSWER_METRICS
from .._contracts.errors import summarise
from .._contracts.hashing import derive_seed
from .._contracts.metrics import metric
from .._contracts.nn.tokenizer import Tokenizer
from .._contracts.tasks import Example, Shape, without_candidates
from .._model.decoding import Answer
from .._model.examples import Encoded
from .._model.heads import Likelihood
from .._plan.run import Run
from .._results.result import Result
from .._results.scores import score_answers
from .description import describe, described
from .encoding import Given
from .fine_tuning import FineTuning
from .generation import generate
from .trainer import Trainer


def score(run: Run, tuned: FineTuning, trainer: Trainer) -> Result:
    model, preprocessor, lookup = tuned.model, tuned.preprocessor, tuned.lookup
    examples, title = run.scored.items, run.scored.title
    found = lookup.found(examples, title)
    scored = preprocessor.encode(examples, lookup.with_described(examples, found))
    splits = {"train": tuned.train, "scored": scored}
    started = time.perf_counter()
    if preprocessor.decoding:
        answers = _written(run, examples, generate(model, scored, preprocessor, trainer))
        answers["predictions"] = answers["scores"]["match"]
    else:
        answers = _chosen(run, tuned, scored, trainer)
    seconds, changed = time.perf_counter() - started, None
    # Ignoring random facts is only right. Nearly any change of facts changes a generated text.
    is_useless = run.cell.method.control == "random" or preprocessor.decoding
    if model.encoder.scores_with_knowledge and not is_useless:
        try:
            changed = answers_changed(tuned, examples, found, answers["predictions"], trainer)
        except Exception as error:  # A diagnostic must never cost the result.
            trainer.progress.say(
                f"warning: the model was not scored with other examples' facts. {summarise(error)}"
            )
    if run.cell.decoding and not preprocessor.decoding:
        # The retriever does not see the candidates either.
        questions, asking = (
            list(map(without_candidates, examples)),
            preprocessor.generating(run.cell.decoding),
        )
        encoded = asking.encode(questions, lookup.knowledge(questions, title))
        written = _written(run, questions, generate(model, encoded, asking, trainer))
        answers |= written | {"scores": answers["scores"] | written["scores"]}
    given = run.cell.method.retrieving
    result = Result(
        fingerprint=run.fingerprint,
        row=run.cell.row,
        task=run.cell.task_key,
        seed=run.seed,
        identity={**run.identity, "scored": run.scored.digest},
        time=time.time_ns(),
        seeds_asked=len(run.plan.seeds),
        **answers,
        losses=[round(loss, 5) for loss in tuned.losses],
        loss_terms=[round(term, 5) for term in tuned.terms],
        cost={
            "train_seconds": round(tuned.seconds, 3),
            "score_seconds": round(seconds, 3),
            "peak_memory_bytes": tuned.peak_memory,
            "parameters": sum(parameter.numel() for parameter in model.parameters()),
            "trainable_parameters": sum(p.numel() for p in model.parameters() if p.requires_grad),
            **trainer.sharing.record,
        },
        max_length=preprocessor.max_length,
        truncated={name: sum(e.truncated for e in split) for name, split in splits.items()},
        matched={name: _share_with_knowledge(split) for name, split in splits.items()},
        drift=tuned.drift,
        stages=tuned.stages,
        environment=trainer.device.environment(),
        validation_scores=tuned.validation_scores,
        retrieved=[example.entries for example in scored] if given else (),
        cut_entries=[example.cut_entries for example in scored] if given else (),
        deterministic=run.trains_nothing and not model.is_random,
        knowledge_truncated={
            name: sum(e.knowledge_truncated for e in split) for name, split in splits.items()
        },
        answers_changed=changed,
        unknown_tokens=round(unknown_share(examples, model.backbone.tokenizer), 6),
        made_equal=count_made_equal(examples, scored, model.backbone.tokenizer),
        caveats=list(tuned.run.context.caveats),
    )
    return described(result, run, describe(run))


def _chosen(
    run: Run, tuned: FineTuning, scored: Sequence[Encoded], trainer: Trainer
) -> dict[str, Any]:
    """The fields of a `Result` for classes, candidates or numbers."""
    model, gold = tuned.model, [e.label for e in run.scored.items if e.label is not None]
    scores = model.scores(scored, trainer)
    predictions, normalised = model.head.predict(scores, scored), []
    if model.backbone.decoder and isinstance(model.head, Likelihood):
        normalised = model.head.predict_normalised(scores, scored)
    return {
        "predictions": predictions,
        "scores": score_answers(run.cell.shape, gold, predictions, normalised),
        "normalised_predictions": normalised,
        "probabilities": _probabilities(run, model.head.outputs(scores)),
    }


def _written(run: Run, examples: Sequence[Example], answers: Sequence[Answer]) -> dict[str, Any]:
    """The fields of a `Result` for generated answers."""
    own = run.cell.task.metrics if run.cell.shape is Shape.GENERATION else ()
    pairs = [([e.answers], [a.text]) for e, a in zip(examples, answers, strict=True)]
    return {
        "answers": [answer.text for answer in answers],
        "answers_cut": sum(answer.cut for answer in answers),
        "scores": {
            name: [metric(name).score(*pair) or 0 for pair in pairs]
            for name in (*ANSWER_METRICS, *own)
        },
    }


def _probabilities(run: Run, outputs: Tensor) -> list[list[float]]:
    if run.cell.shape is Shape.REGRESSION:
        return []
    return [
        [round(value, 4) for value in row[: len(run.cell.task.labels or example.choices)]]
        for example, row in zip(run.scored.items, outputs.tolist(), strict=True)
    ]


def _share_with_knowledge(examples: Sequence[Encoded]) -> float:
    return sum(any(example.knowledge) for example in examples) / max(1, len(examples))


SAMPLE = 256
_REGRESSION_CHANGE = 0.1
"""For regression, the share of the predictions' SD by which one must move to count as changed."""


def answers_changed(
    tuned: FineTuning,
    examples: Sequence[Example],
    found: Sequence[Given],
    predictions: Sequence[float],
    trainer: Trainer,
) -> float | None:
    """The share of answers that change. None if no two examples have different facts."""
    preprocessor, lookup = tuned.preprocessor, tuned.lookup
    random = np.random.default_rng(derive_seed(lookup.seed, "swap"))
    with_facts = [index for index, given in enumerate(found) if any(given)]
    sample = random.permutation(with_facts)[:SAMPLE].tolist()
    # Each takes the facts of the next in the sample, whose order is random.
    swapped = {
        index: [found[donor][place % len(found[donor])] for place in range(len(found[index]))]
        for index, donor in zip(sample, sample[1:] + sample[:1], strict=True)
        if _texts(found[index]) != _texts(found[donor])
    }
    if not swapped:
        return None
    chosen = [examples[index] for index in swapped]
    encoded = preprocessor.encode(chosen, lookup.with_described(chosen, list(swapped.values())))
    moved = np.subtract(tuned.model.predict(encoded, trainer), [predictions[i] for i in swapped])
    regression = preprocessor.shape is Shape.REGRESSION
    least = _REGRESSION_CHANGE * np.std(predictions) if regression else 0
    return round(float(np.mean(np.abs(moved) > least)), 6)


def _texts(given: Given) -> set[str]:
    return {fact.text for facts in given for fact in facts}


def unknown_share(examples: Sequence[Example], tokenizer: Tokenizer) -> float:
    """The share of the examples' tokens that are the unknown token."""
    texts = [text for e in examples for text in (e.text, e.pair, *e.choices) if text]
    tokens = tokenizer.encode(texts)
    return sum(ids.count(tokenizer.unknown_id) for ids in tokens) / max(1, sum(map(len, tokens)))


def count_made_equal(
    examples: Sequence[Example], encoded: Sequence[Encoded], tokenizer: Tokenizer
) -> dict[str, int]:
    """The examples that the model cannot tell apart although their texts differ, by cause.

    With candidates, it is two candidates of one example. Without, it is two examples.
    """
    counts, texts_of = Counter[str](), defaultdict[object, set[object]](set)
    for example, item in zip(examples, encoded, strict=True):
        if not example.choices:
            texts_of[item.rows].add(tuple(tokenizer.encode([example.text, example.pair or ""])))
            continue
        inputs = len(set(zip_longest(item.rows, item.targets)))
        tokenised = len(set(tokenizer.encode(example.choices)))
        counts["truncation"] += item.truncated and inputs < tokenised
        counts["tokenizer"] += tokenised < len(set(example.choices))
    counts["truncation"] += sum(len(texts_of[item.rows]) > 1 for item in encoded)
    return dict(+counts)
