"""Lays examples out as a decoder's rows, by the rules of lm-evaluation-harness."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from random import Random
from string import ascii_uppercase
from typing import Any

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed
from .._contracts.nn.rows import Row
from .._contracts.nn.tokenizer import LINES, MARK, DecoderTokenizer, Tokenizer, Tokens
from .._contracts.tasks import OF_A_BLANK, Example, Prompt, Shape, candidate_order, fields_of
from .chat import Chat
from .examples import Encoded

_POSSESSIVES = ("my", "his", "her", "our", "their")

Pairs = list[tuple[str, str]]
"""The context and the continuation of each candidate, or else the context alone."""


def default_prompt(example: Example, *, generates: bool = False) -> Prompt:
    """For a task that states none."""
    pair = "" if example.pair is None else "{pair}"
    if generates and example.blank:
        is_last = not any(map(str.isalnum, example.text[example.blank[1] :]))
        asked = "{before}" if is_last else "Fill in the blank: {text}\nAnswer:"
        return Prompt((pair and f"{pair}\n") + asked)
    if not (example.choices or generates):
        return Prompt("{text}" + (pair and f"\n{pair}"))
    if example.blank is None:
        return Prompt("{text}\nQuestion: {pair}\nAnswer:" if pair else "Question: {text}\nAnswer:")
    start = pair and f"{pair}\n"
    if any(map(str.isalnum, example.text[example.blank[1] :])):
        # Partial scoring (Trinh and Le, 2018): the candidate's own likelihood does not count.
        return Prompt(start + "{before}{choice}", " {after_stripped}")
    return Prompt(start + "{before}", "{choice}{after}")


def render(example: Example, prompt: Prompt | None, *, shuffle: int = 0) -> Pairs:
    """`shuffle` seeds the order in which the candidates get their letters."""
    prompt = prompt or default_prompt(example)
    values = {"text": example.text, "pair": example.pair or ""}
    used = fields_of(prompt.context) | fields_of(prompt.continuation)
    if example.blank:
        start, end = example.blank
        possessive = example.text[start:end].lower() in _POSSESSIVES
        values |= {"before": example.text[:start], "possessive": "'s" if possessive else ""}
        values |= {"after": example.text[end:], "after_stripped": example.text[end:].strip()}
    elif example.choices and (needed := sorted(used & set(OF_A_BLANK))):
        raise HarnessError(
            f"The prompt names {{{needed[0]}}}, and this example has no blank: {example.text!r}. "
            "Use {text} in its place."
        )
    if not example.choices:
        return [(prompt.context.format(**values), "")]

    choices = example.verbatim_choices or example.choices
    if used & {"letter", "lettered_choices"} and len(choices) > len(ascii_uppercase):
        raise HarnessError(f"There are no letters for {len(choices)} candidates. Use {{choice}}.")
    letters = dict(zip(candidate_order(example, shuffle), ascii_uppercase, strict=False))
    values["lettered_choices"] = "\n".join(f"{letters[i]}. {choices[i]}" for i in letters)
    candidates = (
        values | {"choice": choice, "letter": letters.get(place, "")}
        for place, choice in enumerate(choices)
    )
    return [(prompt.context.format(**v), prompt.continuation.format(**v)) for v in candidates]


@dataclass(frozen=True)
class Prompting:
    """How a decoder is asked: a prompt, after any shots, and inside any chat template."""

    prompt: Prompt | None = None
    shuffle: int = 0
    """The seed by which lettered candidates are shuffled, or 0."""
    generates: bool = False
    chat: Chat | None = None
    shots: int = 0
    solved: Sequence[Example] = ()
    """The training examples from which shots are drawn."""

    @classmethod
    def of(
        cls, tokenizer: Tokenizer, shape: Shape, template: str | None, **others: Any
    ) -> "Prompting":
        chat = (
            Chat(template, tokenizer)
            if template and isinstance(tokenizer, DecoderTokenizer)
            else None
        )
        return cls(generates=shape is Shape.GENERATION, chat=chat, **others)

    def texts(self, example: Example, tokenizer: DecoderTokenizer) -> Pairs:
        prompt = self._prompt_for(example, tokenizer)
        pairs = render(example, prompt, shuffle=self.shuffle)
        shots = [self._solved(shot, tokenizer) for shot in self._draw_shots(example)]
        if self.chat:
            turns = [text for asked, answer in shots for text in (asked, answer.removeprefix(" "))]
            return [
                (self.chat.prompt(prompt.instruction, [*turns, LINES + a]), b.removeprefix(" "))
                for a, b in pairs
            ]
        start = prompt.instruction + "".join(a + b + prompt.separator for a, b in shots)
        # White space at the end of a context belongs to the token that follows it.
        return [(start + LINES * bool(start) + (a if b else a.rstrip()), b) for a, b in pairs]

    def answer_tokens(self, example: Example, tokenizer: DecoderTokenizer) -> Tokens:
        """What generation is trained on: the first right answer, and the token that ends it."""
        [(context, _)] = self.texts(example, tokenizer)
        context, answer = context.replace(LINES, ""), " " * (not self.chat) + example.answers[0]
        asked, whole = tokenizer.encode([context, context + answer])
        ids = whole[len(asked) :] if whole[: len(asked)] == asked else tokenizer.encode([answer])[0]
        return (*ids, *(self.end_tokens(tokenizer) or tokenizer.separator)[:1])

    def end_tokens(self, tokenizer: Tokenizer) -> Tokens:
        """Each of them ends a generated answer."""
        return (*(self.chat.end_of_turn if self.chat else ()), *tokenizer.end)

    def _prompt_for(self, example: Example, tokenizer: DecoderTokenizer) -> Prompt:
        if self.prompt is None:
            return default_prompt(example, generates=self.generates)
        context, continuation = self.prompt.context, self.prompt.continuation
        marked = [tokenizer.mark_controls(text) for text in (context, continuation)]
        if self.chat and MARK in "".join(marked):
            raise HarnessError(
                f"The prompt {context!r} has control tokens of its own, so it cannot go into the "
                "model's chat template. Take them out, or give --chat off."
            )
        return replace(self.prompt, context=marked[0], continuation=marked[1])

    def _draw_shots(self, example: Example) -> list[Example]:
        """By the example alone, so that every row and seed gets the same, and never itself."""
        if not self.shots:
            return []
        asked = (example.text, example.pair)
        order = Random(derive_seed(0, "shots", *asked))
        drawn = order.sample(self.solved, min(len(self.solved), 2 * self.shots + 8))
        return [shot for shot in drawn if (shot.text, shot.pair) != asked][: self.shots]

    def _solved(self, shot: Example, tokenizer: DecoderTokenizer) -> tuple[str, str]:
        pairs = render(shot, self._prompt_for(shot, tokenizer), shuffle=self.shuffle)
        if shot.choices:
            return pairs[int(shot.label or 0)]
        return pairs[0][0].rstrip(), f" {shot.answers[0]}"


def encode_prompts(
    examples: Sequence[Example],
    prompting: Prompting,
    tokenizer: Tokenizer,
    max_length: int,
    lines: Sequence[Sequence[Sequence[str]]] = (),
) -> list[Encoded]:
    """`lines` are those that an encoder will put before each row of each example.

    The rows come without them, but with the tokens that their candidates have in the joined text.
    """
    assert isinstance(tokenizer, DecoderTokenizer)
    rendered = [prompting.texts(example, tokenizer) for example in examples]
    bare = _tokenise(rendered, [[()] * len(pairs) for pairs in rendered], tokenizer)
    joined = _tokenise(rendered, lines, tokenizer) if lines else bare
    encoded = []
    for example, pairs, own, after_lines in zip(examples, rendered, bare, joined, strict=True):
        targets = tuple(continuation for _, continuation in after_lines)
        if example.choices and not all(
            b and own for (_, b), own in zip(pairs, targets, strict=True)
        ):
            asked = pairs[0][0].replace(MARK, "").replace(LINES, "")
            raise HarnessError(
                f"A candidate has no token to score, since its continuation is empty after "
                f"{asked!r}. Change the prompt."
            )
        rows, truncated = [], False
        for (before, after), (context, _), scored in zip(pairs, own, targets, strict=True):
            row = _row(context, scored, tokenizer, max_length)
            is_whole = len(row) >= tokenizer.start + len(context) + len(scored)
            if prompting.chat and not before.startswith(f"{MARK}{tokenizer._stock.bos_token}"):
                row = _without_start(row, tokenizer.start)
            rows.append(tokenizer.remember(row, before, after) if is_whole else row)
            truncated |= not is_whole
        characters = tuple(max(1, len(b.replace(MARK, "").removeprefix(" "))) for _, b in pairs)
        targets = targets if example.choices else ()
        encoded.append(
            Encoded(tuple(rows), truncated, example.label, targets, characters=characters)
        )
    return encoded


def _without_start(row: Row, count: int) -> Row:
    """A chat template says for itself which tokens begin a text."""
    return Row(row.ids[count:], row.first_segment - count, tuple(at - count for at in row.reads))


def _tokenise(
    rendered: Sequence[Pairs], lines: Sequence[Sequence[Sequence[str]]], tokenizer: DecoderTokenizer
) -> list[list[tuple[Tokens, Tokens]]]:
    """White space at the end of the context belongs to the continuation's first token."""
    texts = [
        [
            (
                tokenizer.after_lines(own, a.rstrip() if b else a),
                tokenizer.after_lines(own, a) + b,
            )
            for (a, b), own in zip(pairs, before, strict=True)
        ]
        for pairs, before in zip(rendered, lines, strict=True)
    ]
    # One call for all, which the tokenizer runs in parallel and remembers.
    tokenizer.encode([text for example in texts for pair in example for text in pair])
    return [
        _divide(pairs, list(map(tokenizer.encode, example)))
        for pairs, example in zip(rendered, texts, strict=True)
    ]


def _divide(pairs: Pairs, tokens: Sequence[Sequence[Tokens]]) -> list[tuple[Tokens, Tokens]]:
    """Each whole text as its context and the tokens that are scored.

    Where "play" and "ing" become one token, that token is scored. So is "play" for the other
    candidates of that context, or their likelihoods would be of different texts.
    """
    merged: dict[str, int] = {}
    for (context, _), (alone, whole) in zip(pairs, tokens, strict=True):
        kept = len(list(takewhile(bool, map(int.__eq__, alone, whole))))
        merged[context] = max(merged.get(context, 0), len(alone) - kept)
    return [
        (whole[: (at := max(0, len(alone) - merged[context]))], whole[at:])
        for (context, _), (alone, whole) in zip(pairs, tokens, strict=True)
    ]


def _row(context: Tokens, continuation: Tokens, tokenizer: Tokenizer, max_length: int) -> Row:
    """A context that is too long loses its start. Each read predicts the token after it."""
    room = max_length - tokenizer.start - len(continuation)
    if room < 1:
        raise HarnessError(
            f"A candidate has {len(continuation)} tokens, which leaves none of the {max_length} "
            "for its context. Raise --max-length."
        )
    ids = tokenizer.row(context[-room:]).ids
    reads = range(len(ids) - 1, len(ids) - 1 + max(1, len(continuation)))
    return Row(ids + continuation, len(ids), tuple(reads))
