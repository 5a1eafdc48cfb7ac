"""Lays examples out as rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from .._contracts.tasks import Example
from .._errors import HarnessError
from .encoder import Description
from .rows import Row
from .tokenizer import Tokenizer, Tokens


@dataclass(frozen=True, slots=True)
class Encoded:
    rows: tuple[Row, ...]
    """One, or one per candidate."""
    cut: bool
    label: float | None = None
    knowledge: Sequence[Description] = ()


def encode_examples(
    examples: Sequence[Example], tokenizer: Tokenizer, max_length: int
) -> list[Encoded]:
    if max_length < tokenizer.overhead(2) + 2:
        raise HarnessError(f"{max_length} tokens leave no room for text. Raise --max-length.")
    # One call for all, which the tokenizer runs in parallel and remembers.
    tokenizer.encode([text for example in examples for text in _texts(example)])
    encoded = []
    for example in examples:
        segments = tokenizer.encode(_texts(example))
        kept = _longest_first(segments, max_length - tokenizer.overhead(len(segments)))
        encoded.append(Encoded((tokenizer.row(*kept),), kept != segments, example.label))
    return encoded


def _texts(example: Example) -> list[str]:
    return [example.text] if example.pair is None else [example.text, example.pair]


def _longest_first(segments: list[Tokens], room: int) -> list[Tokens]:
    """Cut the longer segment until both fit, as transformers does."""
    if len(segments) == 1:
        return [segments[0][:room]]
    first, second = segments
    shorter = min(len(first), len(second), room // 2)
    if len(first) > len(second):
        return [first[: room - shorter], second[:shorter]]
    return [first[:shorter], second[: room - shorter]]
