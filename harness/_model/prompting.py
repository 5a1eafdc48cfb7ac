"""Lays examples out as a decoder's rows, by the rules of lm-evaluation-harness."""

from collections.abc import Sequence
from string import ascii_uppercase

from .._contracts.errors import HarnessError
from .._contracts.nn.rows import Row
from .._contracts.nn.tokenizer import Tokenizer, Tokens
from .._contracts.prompts import OF_A_BLANK, Prompt, fields_of
from .._contracts.tasks import Example
from .examples import Encoded

_POSSESSIVES = ("my", "his", "her", "our", "their")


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


def render(example: Example, prompt: Prompt | None) -> list[tuple[str, str]]:
    """The context and the continuation of each candidate, or else the context alone."""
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
    lettered = zip(ascii_uppercase, choices, strict=False)
    values["lettered_choices"] = "\n".join(f"{letter}. {choice}" for letter, choice in lettered)
    candidates = (
        values | {"choice": choice, "letter": ascii_uppercase[place : place + 1]}
        for place, choice in enumerate(choices)
    )
    return [(prompt.context.format(**v), prompt.continuation.format(**v)) for v in candidates]


def encode_prompts(
    examples: Sequence[Example], prompt: Prompt | None, tokenizer: Tokenizer, max_length: int
) -> list[Encoded]:
    rendered = [render(example, prompt) for example in examples]
    # One call for all, which the tokenizer runs in parallel and remembers.
    tokenizer.encode([text for pairs in rendered for a, b in pairs for text in (a.rstrip(), a + b)])
    encoded = []
    for example, pairs in zip(examples, rendered, strict=True):
        full = [_tokenise(*pair, tokenizer) for pair in pairs]
        targets = tuple(continuation for _, continuation in full) if example.choices else ()
        rows = tuple(_row(*parts, tokenizer, max_length) for parts in full)
        if not all(targets):
            raise HarnessError(
                f"A candidate has no token to score, since its continuation is empty or merges "
                f"with the context: {pairs[targets.index(())]!r}. Change the prompt."
            )
        truncated = any(
            len(row) < tokenizer.start + len(context) + len(continuation)
            for row, (context, continuation) in zip(rows, full, strict=True)
        )
        characters = tuple(max(1, len(text.removeprefix(" "))) for _, text in pairs)
        encoded.append(Encoded(rows, truncated, example.label, targets, characters=characters))
    return encoded


def _tokenise(context: str, continuation: str, tokenizer: Tokenizer) -> tuple[Tokens, Tokens]:
    """White space at the end of the context belongs to the continuation's first token."""
    alone, whole = tokenizer.encode([context.rstrip(), context + continuation])
    return alone, whole[len(alone) :] if continuation else ()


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
