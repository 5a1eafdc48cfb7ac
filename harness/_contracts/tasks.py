"""A task is data: a shape, labels, metrics, splits and a prompt."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import StrEnum
from string import Formatter

from .configurable import Configurable
from .data import Data
from .errors import Caveat, HarnessError, unknown
from .hashing import digest
from .metrics import METRICS, check_metrics

OF_A_CANDIDATE = ("choice", "letter")
OF_A_BLANK = ("before", "after", "after_stripped", "possessive")
FIELDS = ("text", "pair", "lettered_choices", *OF_A_CANDIDATE, *OF_A_BLANK)


@dataclass(frozen=True)
class Prompt:
    r"""Two templates. A candidate's score is the log-likelihood of the second after the first.

    For example, `Prompt("Question: {text}\nAnswer:", " {choice}")`. A task without candidates
    uses the context alone. docs/models.md lists the fields.
    """

    context: str
    continuation: str = " {choice}"
    instruction: str = ""
    """Plain text that stands before any shots. In a chat template, it is the system message."""
    separator: str = "\n\n"
    """What follows each shot, where there is no chat template."""

    def __post_init__(self) -> None:
        if not fields_of(self.context) | fields_of(self.continuation):
            raise HarnessError(f"The prompt {self.context!r} names no field, such as {{text}}.")


def fields_of(template: str) -> set[str]:
    try:
        parts = [part[1:] for part in Formatter().parse(template) if part[1] is not None]
    except ValueError as error:
        raise HarnessError(
            f"The prompt {template!r} has an unmatched brace. Write a literal one twice."
        ) from error
    for name, *options in parts:
        if name not in FIELDS or any(options):
            raise unknown(f"field of the prompt {template!r}:", str(name), FIELDS)
    return {str(name) for name, *_ in parts}


def check_prompt(title: str, prompt: Prompt, *, has_candidates: bool) -> None:
    used = fields_of(prompt.context) | (fields_of(prompt.continuation) if has_candidates else set())
    if not used & {"text", "pair", "before", "after", "after_stripped"}:
        raise HarnessError(f"The prompt of {title} leaves the example out. Put {{text}} in it.")
    if has_candidates and not used & set(OF_A_CANDIDATE):
        raise HarnessError(
            f"The prompt of {title} is the same for every candidate. Put {{choice}} or {{letter}} "
            "in its continuation."
        )
    if not has_candidates and (extra := sorted(used - {"text", "pair"})):
        raise HarnessError(
            f"The prompt of {title} names {{{extra[0]}}}, but the task has no candidates. Use "
            "{text} and {pair} alone."
        )


class Shape(StrEnum):
    """The kind of a task, which decides how examples are laid out and which head is trained."""

    CLASSIFICATION = "classification"
    REGRESSION = "regression"
    MULTIPLE_CHOICE = "multiple-choice"
    CLOZE = "cloze"
    """A cloze task can also run as multiple choice, with each candidate in the blank."""
    GENERATION = "generation"
    """A decoder writes the answer, which is compared with the example's `answers`."""


WITH_CANDIDATES = (Shape.MULTIPLE_CHOICE, Shape.CLOZE)
ANSWERED_IN_WORDS = (*WITH_CANDIDATES, Shape.GENERATION)
"""A decoder answers these with its own language-model head."""


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """Where a greedy answer ends, if the model does not end it first."""

    max_tokens: int = 32
    stop: tuple[str, ...] = ("\n",)
    """The answer is cut before the first of these."""
    skip_space: bool = True
    """Whether white space before the answer is passed over, so that a line break there does not
    end it."""


@dataclass(frozen=True, slots=True)
class Example:
    """One example of a task: one or two texts, any candidate answers, and its label."""

    text: str
    pair: str | None = None
    _: KW_ONLY
    label: int | float | None = None
    """An index into the task's labels or into `choices`, or the number to regress on."""
    choices: tuple[str, ...] = ()
    answers: tuple[str, ...] = ()
    """For generation, in place of a label: every answer that is right. The first is trained on."""
    blank: tuple[int, int] | None = None
    """The characters of `text` that a candidate replaces. Without it, a candidate follows."""
    entities: tuple[str, ...] = ()
    """What the example is about, for explanations that name `{e1}` and `{e2}`."""
    group: str | None = None
    """Scores are also given per group, such as a question's type."""
    cluster: str | None = None
    """Shared by examples that are not independent: twins, or questions on one passage."""
    facts: tuple[str, ...] = ()
    """Its gold facts: those that it was written from. Only the gold control is given them."""
    verbatim_choices: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """The candidates with any white space that the file has around them, for a decoder's prompt."""

    @property
    def query(self) -> str:
        """What a retriever sees: each text and candidate on a line of its own."""
        return "\n".join([self.text, *([self.pair] if self.pair else []), *self.choices])


def candidate_queries(example: Example) -> list[str]:
    """For `--query candidate`: what a retriever sees of the example with each candidate alone."""
    if example.blank is None:
        return [replace(example, choices=(choice,)).query for choice in example.choices]
    return [Example(fill_blank(example, choice), example.pair).query for choice in example.choices]


def fill_blank(example: Example, choice: str) -> str:
    start, end = example.blank or (0, 0)
    return f"{example.text[:start]}{choice}{example.text[end:]}"


def candidate_order(example: Example, seed: int) -> list[int]:
    """The candidates' numbers, shuffled by the seed and their text alone. Seed 0 moves none."""

    def draw(place: int) -> str:
        return digest([seed, example.text, example.pair, example.choices[place]])

    return sorted(range(len(example.choices)), key=draw if seed else int)


def without_facts(example: Example) -> Example:
    """The example as a plugin may see it, since gold facts give the answer away."""
    return replace(example, facts=()) if example.facts else example


def unlabelled(example: Example) -> Example:
    return replace(example, label=None, answers=(), facts=())


def without_candidates(example: Example) -> Example:
    """The same question, for a model that must write the right candidate by itself."""
    if not example.choices:
        return example
    right = example.choices[int(example.label or 0)]
    return replace(example, label=None, choices=(), verbatim_choices=(), answers=(right,))


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Hyper-parameters that a task uses in place of a preset's, for every method alike."""

    epochs: int | None = None
    learning_rate: float | None = None
    batch_size: int | None = None
    max_length: int | None = None
    models: tuple[str, ...] | None = None
    max_knowledge: int | None = None
    """The most descriptions per example, for every injector that retrieves."""
    options: Mapping[str, Mapping[str, object]] = field(default_factory=dict, hash=False)
    """By an injector's name, defaults for its options on this task."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """A data set to train and score on, described as data: its shape, labels, metrics, splits."""

    title: str
    shape: Shape
    metrics: tuple[str, ...]
    splits: Mapping[str, Data[Example]]
    """`dev`, which is scored by default; and `train` and a labelled `test` if there are any."""
    labels: tuple[str, ...] = ()
    """Class names. F1 is that of the second."""
    max_length: int | None = None
    """A cap on an example's tokens, under every preset. By default, it is what the model takes."""
    settings: Mapping[str, Settings] = field(default_factory=dict)
    """By preset name."""
    train_on: Mapping[Shape, str] = field(default_factory=dict)
    """The task to train on in each formulation, if this one has no training split."""
    resembles: Mapping[str, frozenset[int]] = field(default_factory=dict)
    """By task, the training rows (from 0) to leave out because they give this task away."""
    knowledge: str = "atomic2020"
    """The source used unless the user names another. It is "" if the user must name one."""
    retriever: str = "window"
    """The retriever used unless the user names others."""
    note: str = ""
    """Printed under every table that has this task."""
    caveats: tuple[Caveat, ...] = ()
    """Warnings that mark this task's column in every table."""
    prompt: Prompt | None = None
    """How a decoder is asked. Without one, a plain prompt is chosen by the example's parts."""
    formulation: Shape | None = None
    """For a cloze task, how every model is asked, unless `--formulation` says."""
    generator: type[Configurable] | None = None
    """A `Generator` subclass that makes the knowledge, and the splits that `splits` lacks."""
    decoding: Decoding | None = None
    """For generation, if the defaults do not suit. On a task with candidates, it makes a decoder
    also answer without seeing them."""

    def __post_init__(self) -> None:
        if not self.metrics:
            raise HarnessError(f"Task {self.title} needs at least one metric.")
        # Any other name may be a plugin's metric, and is checked when the task is used.
        check_metrics([name for name in self.metrics if name in METRICS], self.shape)
        if self.shape is Shape.CLASSIFICATION and len(self.labels) < 2:
            raise HarnessError(f"Task {self.title} classifies, so it needs two labels or more.")
        if "f1" in self.metrics and len(self.labels) != 2:
            raise HarnessError(f"Task {self.title} is scored by F1, so it needs two labels.")
        if self.prompt:
            check_prompt(self.title, self.prompt, has_candidates=self.shape in WITH_CANDIDATES)
