"""Recognises a file of questions and written answers, and reads each row's right answers."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, time
from pathlib import Path

from ..._contracts.data import Record
from ..._contracts.tasks import Decoding, Example, Shape
from ..advice import UnsettledError, excerpt, option
from ..columns import are_numbers, clean, repeats, value_of, values_of
from . import names as known
from .candidates import parse_collection
from .roles import column_names
from .spec import FILE, Spec

_STEP, _SENTENCE = 32, 24
"""In tokens: the cap on an answer grows in such steps, and has room for a sentence around it."""


def as_questions(path: Path, records: Sequence[Record], spec: Spec, *, trains: bool) -> Spec:
    """The settings with those added that a file of questions and answers implies, if it is one."""
    names = [name for name in column_names(records) if name not in spec.ignore]
    named = [name for name in names if known.WRITTEN.fullmatch(name)]
    answers = spec.answers or ([spec.label] if spec.label else named)
    is_stated = spec.shape is Shape.GENERATION or (spec.answers and not spec.shape)
    if not (is_stated or _seems_so(records, names, answers, spec, trains=trains)):
        return spec
    # Beside `ground_truth`, an `answer` may be some system's, and a `reference` may be a page.
    if len([name for name in answers if "aliases" not in name]) > 1 and not spec.answers:
        examples = {name: excerpt(values_of(records[:1], name)[0]) for name in answers}
        raise UnsettledError(
            f"{path}: cannot tell which of {' and '.join(map(repr, answers))} are right answers.",
            [
                *(option("answers", name, f"such as {text}") for name, text in examples.items()),
                option("answers", list(answers), "if all are"),
            ],
        )
    unused = [name for name in names if name not in (*spec.given_columns, *answers)]
    passages = [name for name in unused if known.GOLD_PASSAGE.fullmatch(name)]
    implied = {
        "shape": Shape.GENERATION,
        "answers": answers,
        "label": answers[0] if answers else None,
        "facts": spec.facts or ([] if spec.pair else passages),
        "ignore": [
            *spec.ignore,
            *filter(known.WHERE_FROM.fullmatch, unused),
            *({*named} & {*unused}),
        ],
    }
    return spec.model_copy(update=implied)


def _seems_so(
    records: Sequence[Record],
    names: Sequence[str],
    answers: Sequence[str],
    spec: Spec,
    *,
    trains: bool,
) -> bool:
    has_candidates = known.candidate_columns(names) or any(map(known.WRONG_ANSWER.fullmatch, names))
    if spec.shape or spec.choices or spec.labels or has_candidates or {*known.LABELS} & {*names}:
        return False
    is_asked = spec.text or any(map(known.QUESTION.fullmatch, names))
    if not (is_asked and answers and all(map(known.WRITTEN.fullmatch, answers))):
        return False
    # With a file to train on, answers that recur are classes, and fractions are a regression.
    values = values_of(records, answers[0])
    has_fractions = are_numbers(values) and any(re.search(r"[.,]\d*[1-9]", v) for v in values)
    return not (trains and (repeats(values) or has_fractions))


def check_separator(path: Path, records: Sequence[Record], spec: Spec) -> None:
    """Several answers in one cell would be read as one, which nothing matches."""
    for column in spec.answers if spec.answer_separator is None else ():
        cells = [c for r in records if isinstance(c := _cell(r, column), str)]
        for mark in "|;," if column.endswith("s") else "|;":
            # A sentence may have a semicolon or a comma, so those must be in many cells.
            found = [cell for cell in cells if mark in cell]
            if len(found) > (0 if mark == "|" else 0.2 * len(records)):
                raise UnsettledError(
                    f"{path}: a cell of {column!r} seems to hold several right answers.",
                    [
                        option("answer_separator", mark, f"if {excerpt(found[0])} is several"),
                        option("answer_separator", "", "if it is one"),
                    ],
                )


def read_answers(record: Record, spec: Spec) -> tuple[str, ...]:
    answers = []
    for column in spec.answers:
        if isinstance(cell := _cell(record, column), str) and spec.answer_separator:
            cell = cell.split(spec.answer_separator)
        for value in cell if isinstance(cell, list) else [cell]:
            answers += _spellings(record, column, value)
    if not any(answers):
        fix = f'to leave such rows out, set skip = "" in {FILE}'
        raise record.error(f"the answer, {spec.answers[0]!r}, is empty; {fix}")
    return tuple(dict.fromkeys(filter(None, answers)))


def _cell(record: Record, column: str) -> object:
    """A text that only looks like a list, such as "(1, 2)", stays a text."""
    if (value := value_of(record, column)) is None:
        return ""
    parsed = parse_collection(record, column)
    if isinstance(parsed, Mapping) and "text" in parsed:  # As in SQuAD.
        return parsed["text"]
    has_texts = isinstance(parsed, list) and all(isinstance(one, str | Mapping) for one in parsed)
    return parsed if has_texts else value


def _spellings(record: Record, column: str, value: object) -> list[str]:
    value = value.get("text", value) if isinstance(value, Mapping) else value
    if isinstance(value, date | time):
        raise record.error(
            f"{column!r} holds a date or a time, whose spelling is lost; format that column as text"
        )
    is_plain = isinstance(value, float | bool)
    text = str(value) if is_plain else clean(record.with_values({column: value}).text(column))
    # pandas writes 1975.0 for a year, in a column that has a fraction or a gap.
    return [text[:-2], text] if re.fullmatch(r"\d+\.0", text) else [text]


def decoding_for(examples: Sequence[Example], spec: Spec) -> Decoding:
    """No right answer may be out of reach. A token has about three bytes."""
    shortest = [min(example.answers, key=len) for example in examples]
    needed = _SENTENCE + max(len(answer.encode()) for answer in shortest) // 3
    one_line = not any("\n" in answer for answer in shortest)
    return Decoding(
        max_tokens=spec.max_answer_tokens or _STEP * -(-needed // _STEP),
        stop=Decoding.stop if one_line else (),
    )
