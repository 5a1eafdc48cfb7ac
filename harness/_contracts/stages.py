"""What an injector may ask for before the task: training, an edit, or more examples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .knowledge import Entry
from .tasks import Example


@dataclass(frozen=True, kw_only=True)
class MaskedLM:
    """A stage of masked-LM training before the task, run once for each seed.

    A decoder trains on the same texts with its own objective, next-token prediction.
    """

    texts: Sequence[str]
    epochs: int
    learning_rate: float
    batch_size: int
    max_length: int
    max_texts: int | None = None
    """Train on a sample of this many."""
    next_sentence: bool = False
    """Also predict whether two segments follow each other, if the model has that head."""
    wrapped: bool = False
    """Train the encoder that `wrap` returns, with its added parameters, and not the bare model."""
    spans: Sequence[tuple[int, int]] = ()
    """For each text, the characters to predict, in place of random masks.

    A decoder is trained on the text from there on.
    """
    hold_out: bool = True
    """Unset this to train on every text. The loss is then reported on a sample of them."""
    until: float | None = None
    """Train on until the reported loss has fallen to this share of what it was at the start.

    Each further round has twice the epochs of the last, and there are at most three rounds.
    """


@dataclass(frozen=True, kw_only=True)
class Pretraining:
    """A stage with an objective of its own, which `Encoder.stage_loss` gives.

    It trains the encoder that `wrap` returns, and is run once for each seed.
    """

    title: str
    """What the table calls the objective, such as "relation classification"."""
    examples: Sequence[Example]
    """Each gives one row, of its text and any pair. A label is optional. Its `facts` are the
    row's descriptions in the batch, which a teacher can read."""
    epochs: int
    learning_rate: float
    batch_size: int
    max_length: int
    max_texts: int | None = None
    """Train on a sample of this many."""
    hold_out: bool = True


@dataclass(frozen=True, kw_only=True)
class Edit:
    """A stage that changes the pretrained weights by any means, such as a closed-form solution.

    Like any stage it is run once for each seed, timed, measured for forgetting and cached.
    """

    title: str
    """What the table calls it, such as "rank-one edits"."""
    knowledge: Sequence[Entry]
    """What it puts into the model, such as `context.triples()`."""
    apply: Callable[[Any, Sequence[Any], int], None]
    """Takes the `Backbone`, the knowledge and the seed, and changes weights in place.

    It must use the knowledge that it is given, which has no scored passage, and is shuffled in the
    random control.
    """


@dataclass(frozen=True, kw_only=True)
class Auxiliary:
    """Further training examples of the task's shape, which are mixed into its training data."""

    title: str
    examples: Sequence[Example]


ModelStage = MaskedLM | Pretraining | Edit
"""A stage that changes the model."""
Stage = ModelStage | Auxiliary


def trains_encoder(stage: ModelStage) -> bool:
    return isinstance(stage, Pretraining) or (isinstance(stage, MaskedLM) and stage.wrapped)
