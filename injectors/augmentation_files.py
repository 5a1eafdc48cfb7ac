"""Reads training texts and questions that were written elsewhere, and finds their passages."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from harness import Entry, HarnessError, Question, Record, read_table

from .augmentation import lines_of, titled

_PASSAGE = ("passage", "context")
_COLUMNS = (*_PASSAGE, "text", "completions", "question", "answer")
_QUESTION, _ANSWER = (
    re.compile(rf"^[ \t]*(?:\d+\.\s*)?\**{label}\s*\d*\s*:\**(?:\s*\d+\.\s)?", re.MULTILINE)
    for label in ("Question", "Answer")
)


class Read(NamedTuple):
    """One row of a file. SEAL's `questions` are the scored ones, and are never read."""

    passage: str
    """Only its letters and digits. It is empty if the file does not say."""
    texts: Sequence[str]
    pairs: Sequence[tuple[str, str]]


def read_written(path: Path, samples: int | None) -> list[Read]:
    if not (records := read_table(path, _COLUMNS)):
        raise HarnessError(f"{path} has no rows. Give a file of written texts or questions.")
    return [_read(record, samples) for record in records]


def _read(record: Record, samples: int | None) -> Read:
    def cell(name: str) -> str:
        text = record.text(name) if name in record and record[name] is not None else ""
        return " ".join(unicodedata.normalize("NFC", text).split())

    if not any(name in record for name in ("text", "completions", "question")):
        raise record.error(
            "it needs the column `text`, or `question` and `answer`, or SEAL's `completions`, and "
            f"has only: {', '.join(record.columns)}"
        )
    if bool(cell("question")) != bool(cell("answer")):
        raise record.error("a `question` and an `answer` go together, and it has only one of them")
    texts, pairs = [cell("text")], [(cell("question"), cell("answer"))] if cell("answer") else []
    for completion in record.texts("completions")[:samples] if "completions" in record else ():
        if _ANSWER.search(completion):
            pairs += _pairs(completion)
        else:
            texts += lines_of(completion)
    passage = next(filter(None, map(cell, _PASSAGE)), "")
    return Read(_letters(passage), list(filter(None, texts)), pairs)


def _pairs(completion: str) -> Iterator[tuple[str, str]]:
    """In SEAL's files, the first question's label is in the prompt."""
    for part in _QUESTION.split(completion):
        question, *answers = (piece.strip() for piece in _ANSWER.split(part))
        if question and answers and answers[0]:
            yield re.sub(r"^\d+\.\s+", "", question), answers[0].splitlines()[0]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFC", text).casefold()))


def passages_of(rows: Sequence[Read], passages: Sequence[Entry]) -> list[Entry | None]:
    """Each row's passage. A row that names none has an empty one, and a row on other text None."""
    bodies = {_letters(each.text.removeprefix(f"{each.key}:")): each for each in passages}
    bodies[""] = Entry("")

    @cache
    def find(wanted: str) -> Entry | None:
        # A passage may have a heading before it, and a long text has become several passages.
        near = (p for body, p in bodies.items() if body and (wanted in body or body in wanted))
        return bodies[wanted] if wanted in bodies else next(near, None)

    return [find(row.passage) for row in rows]


def written_about(rows: Sequence[Read], passages: Sequence[Entry]) -> Iterator[str | Question]:
    """What the rows say of these passages. A row on any other passage is passed over."""
    for row, passage in zip(rows, passages_of(rows, passages), strict=True):
        if passage is not None:
            yield from (titled(text, passage) for text in row.texts)
            yield from (Question(question, answer, passage) for question, answer in row.pairs)
