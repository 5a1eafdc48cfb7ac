"""How a task's examples are worded for a decoder."""

from dataclasses import dataclass
from string import Formatter

from .errors import HarnessError, unknown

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
