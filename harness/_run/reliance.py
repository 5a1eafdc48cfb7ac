"""Does a trained model use its knowledge? Score a sample again with other examples' facts."""

from collections.abc import Sequence

import numpy as np

from .._contracts.hashing import derive_seed
from .._contracts.tasks import Example, Shape
from .._training.trainer import Trainer
from .lookup import Given
from .runner import Prepared

SAMPLE = 256
_REGRESSION_CHANGE = 0.1
"""For regression, the share of the predictions' SD by which one must move to count as changed."""


def answers_changed(
    prepared: Prepared,
    examples: Sequence[Example],
    found: Sequence[Given],
    predictions: Sequence[float],
    trainer: Trainer,
) -> float | None:
    """The share of answers that change. None if no two examples have different facts."""
    preprocessor = prepared.preprocessor
    random = np.random.default_rng(derive_seed(preprocessor.lookup.seed, "swap"))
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
    encoded = preprocessor.encode_with([examples[i] for i in swapped], list(swapped.values()))
    moved = np.subtract(prepared.model.predict(encoded, trainer), [predictions[i] for i in swapped])
    regression = preprocessor.shape is Shape.REGRESSION
    least = _REGRESSION_CHANGE * np.std(predictions) if regression else 0
    return round(float(np.mean(np.abs(moved) > least)), 6)


def _texts(given: Given) -> set[str]:
    return {fact.text for facts in given for fact in facts}
