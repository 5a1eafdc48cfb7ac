"""The decoding loop, which ends each answer at a stop, an end token or its cap."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from .._contracts.nn.tokenizer import Tokenizer, Tokens
from .._contracts.tasks import Decoding


class Answer(NamedTuple):
    text: str
    cut: bool
    """Whether it was still going on at the cap on its tokens."""


def decode(
    next_tokens: Callable[[Sequence[int], Sequence[Tokens]], list[int]],
    count: int,
    tokenizer: Tokenizer,
    decoding: Decoding,
    ends: Collection[int],
) -> list[Answer]:
    """`next_tokens` takes the numbers of the unfinished answers, and their tokens so far."""
    written: dict[int, Tokens] = dict.fromkeys(range(count), ())
    answers: dict[int, Answer] = {}
    while written:
        chosen = next_tokens(list(written), list(written.values()))
        for (number, earlier), token in zip(list(written.items()), chosen, strict=True):
            ids = written[number] = earlier if token in ends else (*earlier, token)
            text = tokenizer.decode(ids)
            text = text.lstrip() if decoding.skip_space else text
            answer = before_stop(text, decoding.stop)
            has_ended = token in ends or answer != text
            if has_ended or len(ids) == decoding.max_tokens:
                answers[number] = Answer(answer.strip(), not has_ended)
                del written[number]
    return [answers[number] for number in range(count)]


def before_stop(text: str, stops: Sequence[str]) -> str:
    return text[: min((text.index(stop) for stop in stops if stop in text), default=None)]
