"""What an injector may ask for before the task: training, an edit, or more examples."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from .knowledge import Entry
from .models import Model
from .tasks import Example


class Question(NamedTuple):
    """A question on a passage, to train on. The harness words it as the task words its own."""

    text: str
    answer: str
    passage: Entry


class Write(Protocol):
    """Asks a language model for texts, which are cached."""

    def __call__(
        self,
        prompts: Sequence[tuple[str, str]],
        *,
        max_tokens: int,
        temperature: float = 0,
        stop: tuple[str, ...] = (),
    ) -> list[str]:
        """Each prompt is a request and the first words of its reply, with which the text begins.

        A prompt that comes twice is sampled twice. At a temperature of 0, decoding is greedy.
        """


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """More training data for a stage, which is made from passages when the stage runs."""

    title: str
    """What the table calls it, such as "rewrites by GPT-2"."""
    passages: Sequence[Entry]
    make: Callable[[Sequence[Entry], Write], Iterable[str | Question]]
    """It gets the passages without any scored question, and what it gives is cleaned likewise."""
    writer: Model | None = None
    """The decoder that writes. By default, it is the model that is trained, as it was loaded."""


@dataclass(frozen=True, kw_only=True)
class _Training:
    """What the stages that train have in common."""

    epochs: int
    learning_rate: float
    batch_size: int
    max_length: int
    max_texts: int | None = None
    """Train on a sample of this many."""
    hold_out: bool = True
    """Unset this to train on every text. The loss is then reported on a sample of them."""
    until: float | None = None
    """Train on until the reported loss has fallen to this share of what it was at the start.

    Each further round has twice the epochs of the last, and there are at most three rounds.
    """
    augmentation: Augmentation | None = None
    replay: float = 0
    """The probability with which each text that is drawn is replaced by general text."""
    kl: float = 0
    """The weight of KL(model before the stage ‖ model now) on general text, added to the loss."""
    general_text: str | None = None
    """A knowledge source or a file. By default, a decoder's own samples, or else WikiText-2."""


@dataclass(frozen=True, kw_only=True)
class MaskedLM(_Training):
    """A stage of masked-LM training before the task, run once for each seed.

    A decoder trains on the same texts with its own objective, next-token prediction.
    """

    texts: Sequence[str]
    next_sentence: bool = False
    """Also predict whether two segments follow each other, if the model has that head."""
    wrapped: bool = False
    """Train the encoder that `wrap` returns, with its added parameters, and not the bare model."""
    spans: Sequence[tuple[int, int]] = ()
    """For each text, the characters to predict, in place of random masks.

    A decoder is trained on the text from there on.
    """


@dataclass(frozen=True, kw_only=True)
class Pretraining(_Training):
    """A stage with an objective of its own, which `Encoder.stage_loss` gives.

    It trains the encoder that `wrap` returns, and is run once for each seed.
    """

    title: str
    """What the table calls the objective, such as "relation classification"."""
    examples: Sequence[Example]
    """Each gives one row, of its text and any pair. A label is optional. Its `facts` are the
    row's descriptions in the batch, which a teacher can read. For a decoder, one with `answers` is
    prompted as the task's questions are, and its row is read at each token of the answer."""


@dataclass(frozen=True, kw_only=True)
class Edit:
    """A stage that changes the pretrained weights by any means, such as a closed-form solution.

    Like any stage it is run once for each seed, timed, measured for forgetting and cached.
    """

    title: str
    """What the table calls it, such as "rank-one edits"."""
    knowledge: Sequence[Entry]
    """What it puts into the model, such as `context.triples()`."""
    apply: Callable[[Any, Sequence[Any], int], str | None]
    """Takes the `Backbone`, the knowledge and the seed, changes weights in place, and may return
    a sentence for the table.

    It must use the knowledge that it is given, which has no scored passage, and is shuffled in the
    random control.
    """
    general_text: str | None = None
    """What `harness.nn.general_rows` gives it, as for a stage that trains."""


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
