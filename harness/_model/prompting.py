"""Lays examples out as a decoder's rows, by the rules of lm-evaluation-harness."""

from collections.abc import Sequence
from itertools import takewhile
from string import ascii_uppercase

from .._contracts.errors import HarnessError
from .._contracts.nn.rows import Row
from .._contracts.nn.tokenizer import MARK, DecoderTokenizer, Tokenizer, Tokens
from .._contracts.tasks import OF_A_BLANK, Example, Prompt, candidate_order, fields_of
from .examples import Encoded

_POSSESSIVES = ("my", "his", "her", "our", "their")

Pairs = list[tuple[str, str]]
"""The context and the continuation of each candidate, or else the context alone."""


def default_prompt(example: Example) -> Prompt:
    """For a task that states none."""
    pair = "" if example.pair is None else "{pair}"
    if not example.choices:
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
    if not example.choices:
        return [(prompt.context.format(**values), "")]

    used = fields_of(prompt.context) | fields_of(prompt.continuation)
    if example.blank:
        start, end = example.blank
        possessive = example.text[start:end].lower() in _POSSESSIVES
        values |= {"before": example.text[:start], "possessive": "'s" if possessive else ""}
        values |= {"after": example.text[end:], "after_stripped": example.text[end:].strip()}
    elif needed := sorted(used & set(OF_A_BLANK)):
        raise HarnessError(
            f"The prompt names {{{needed[0]}}}, and this example has no blank: {example.text!r}. "
            "Use {text} in its place."
        )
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


def encode_prompts(
    examples: Sequence[Example],
    prompt: Prompt | None,
    tokenizer: Tokenizer,
    max_length: int,
    *,
    shuffle: int = 0,
    lines: Sequence[Sequence[Sequence[str]]] = (),
) -> list[Encoded]:
    """`lines` are those that an encoder will put before each row of each example.

    The rows come without them, but with the tokens that their candidates have in the joined text.
    """
    assert isinstance(tokenizer, DecoderTokenizer)
    prompt = prompt and Prompt(*map(tokenizer.mark_controls, (prompt.context, prompt.continuation)))
    rendered = [render(example, prompt, shuffle=shuffle) for example in examples]
    bare = _tokenise(rendered, [[()] * len(pairs) for pairs in rendered], tokenizer)
    joined = _tokenise(rendered, lines, tokenizer) if lines else bare
    encoded = []
    for example, pairs, own, after_lines in zip(examples, rendered, bare, joined, strict=True):
        targets = tuple(continuation for _, continuation in after_lines)
        if example.choices and not all(targets):
            empty = tuple(text.replace(MARK, "") for text in pairs[targets.index(())])
            raise HarnessError(
                f"A candidate has no token to score, since its continuation is empty: {empty!r}. "
                "Change the prompt."
            )
        rows, truncated = [], False
        for (before, after), (context, _), scored in zip(pairs, own, targets, strict=True):
            rows.append(row := _row(context, scored, tokenizer, max_length))
            if len(row) < tokenizer.start + len(context) + len(scored):
                truncated = True
            else:
                tokenizer.remember(row, before if after else before.rstrip(), after)
        characters = tuple(max(1, len(b.replace(MARK, "").removeprefix(" "))) for _, b in pairs)
        targets = targets if example.choices else ()
        encoded.append(
            Encoded(tuple(rows), truncated, example.label, targets, characters=characters)
        )
    return encoded


def _tokenise(
    rendered: Sequence[Pairs], lines: Sequence[Sequence[Sequence[str]]], tokenizer: DecoderTokenizer
) -> list[list[tuple[Tokens, Tokens]]]:
    """White space at the end of the context belongs to the continuation's first token."""
    texts = [
        [
            (
                alone := tokenizer.after_lines(own, a.rstrip()),
                tokenizer.after_lines(own, a) + b if b else alone,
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
