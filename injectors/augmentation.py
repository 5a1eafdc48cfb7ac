"""Synthetic training data, after SEAL (Zweiger et al., 2025): rewrites, implications, questions.

Each line or pair is a training text of its own, and begins with its passage's title. The requests
are our own. A question is sampled alone and then answered greedily, which small writers do better
than lists of pairs.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import Literal

from harness import Entry, Question, Write

Kind = Literal["rewrites", "implications", "questions"]

TEMPERATURE = 0.7
_REQUESTS = {
    "rewrites": ("Rewrite this passage in other words. Keep every name, number and fact.", ""),
    "implications": ("List the facts that this passage states or implies, one on each line.", "1."),
}
_ASK = "Write one short question that this passage answers."
_FIRST_WORDS = ("What", "Who", "When", "Which", "Where", "What", "How many", "Why")
_MARKER = re.compile(r"^\s*(?:[-*•#]+|\d+[.)])\s+|\*\*")
_SENTENCES = re.compile(r".*[.!?。][\"'’)]?(?=\s|$)|.*。", re.DOTALL)
_LEAST_BYTES = 20


def write_about(
    passages: Sequence[Entry], write: Write, kinds: Sequence[Kind], samples: int, questions: int
) -> Iterator[str | Question]:
    for kind in kinds:
        if kind == "questions":
            yield from _questions(passages, write, questions)
            continue
        request, start = _REQUESTS[kind]
        sampled = [passage for passage in passages for _ in range(samples)]
        prompts = [(f"{passage.text}\n\n{request}", start) for passage in sampled]
        written = write(prompts, max_tokens=192, temperature=TEMPERATURE)
        for passage, text in zip(sampled, written, strict=True):
            yield from (titled(line, passage) for line in lines_of(_whole_sentences(text)))


def _questions(passages: Sequence[Entry], write: Write, count: int) -> Iterator[Question]:
    sampled = [(p, word) for p in passages for word in islice(cycle(_FIRST_WORDS), count)]
    prompts = [(f"{passage.text}\n\n{_ASK}", word) for passage, word in sampled]
    written = write(prompts, max_tokens=32, temperature=TEMPERATURE, stop=("?", "\n"))
    asked = [*dict.fromkeys((p, f"{text}?") for (p, _), text in zip(sampled, written, strict=True))]
    prompts = [
        (f"{passage.text}\nQuestion: {question}\nAnswer:", "") for passage, question in asked
    ]
    answers = write(prompts, max_tokens=40, stop=("\n",))
    for (passage, question), answer in zip(asked, answers, strict=True):
        if answer:
            yield Question(question, _whole_sentences(answer), passage)


def _whole_sentences(text: str) -> str:
    """A text may have been cut short at the cap on its tokens."""
    return found[0] if (found := _SENTENCES.match(text)) else text


def lines_of(text: str) -> list[str]:
    """Without the marks of a list, its headings, and any fragments."""
    lines = (_MARKER.sub("", line).strip() for line in text.splitlines())
    return [line for line in lines if len(line.encode()) >= _LEAST_BYTES and line[-1] != ":"]


def titled(text: str, passage: Entry) -> str:
    has_title = not passage.key or text.startswith(f"{passage.key}:")
    return text if has_title else f"{passage.key}: {text}"
