"""A row's candidates, and how its label names the right one."""

import ast
import json
import string
from collections.abc import Callable, Sequence
from contextlib import suppress

from ..._contracts.records import Record
from ..._contracts.tasks import Shape
from .labels import RARE, Labels, canonical, read_label
from .spec import FILE, Spec


def read_candidates(record: Record, columns: Sequence[str]) -> tuple[str, ...]:
    if len(columns) == 1:
        choices = list(_listed(record, columns[0], "text"))
    else:
        choices = [record.text(c) if c in record and record[c] is not None else "" for c in columns]
        while choices and not choices[-1]:  # A row may have fewer candidates than others.
            choices.pop()
    if columns and (len(choices) < 2 or not all(choices)):
        raise record.error("it needs two candidates or more, with no empty one among them")
    return tuple(choices)


def _listed(record: Record, column: str, part: str) -> tuple[str, ...]:
    """A list; or, as ARC has it on the Hub, that part of an object with `text` and `label`."""
    value = record[column]
    for parse in (json.loads, ast.literal_eval):  # As a CSV file holds one.
        if isinstance(value, str):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                value = parse(value)
    if isinstance(value, dict):
        return record.with_values(value).texts(part) if part in value else ()
    return record.with_values({column: value}).texts(column) if part == "text" else ()


def choose_answers(
    records: Sequence[Record], columns: Sequence[str], label: str, shape: Shape, spec: Spec
) -> Labels:
    """The one way of naming a candidate that fits every row."""

    def own_names(record: Record, _: Sequence[str]) -> Sequence[str]:
        return _listed(record, columns[0], "label") if len(columns) == 1 else columns

    ways: dict[str, Callable[[Record, Sequence[str]], Sequence[object]]] = {
        "number from 0": lambda _, choices: range(len(choices)),
        "number from 1": lambda _, choices: range(1, len(choices) + 1),
        "letter": lambda _, choices: string.ascii_lowercase,
        "text": lambda _, choices: choices,
        "name": own_names,
    }
    if spec.first_choice is not None:
        given = f"number from {spec.first_choice}"
        ways = {given: ways[given]}

    def place(way: str, record: Record, choices: Sequence[str]) -> int | None:
        names, wanted = ways[way](record, choices)[: len(choices)], read_label(record, label)
        places = [number for number, name in enumerate(names) if canonical(name) == wanted]
        if len({names[number] for number in places}) > 1:  # As "Turkey" and "turkey" are.
            places = [number for number in places if names[number] == str(record[label]).strip()]
        return places[0] if places else None

    rows = [(record, read_candidates(record, columns)) for record in records]
    found = {way: [place(way, *row) for row in rows] for way in ways}
    best = min(ways, key=lambda way: found[way].count(None))
    for way in ways:
        if None not in found[way] and found[way] != found[best]:
            raise records[0].error(
                f"{label!r} could be the candidate's {best} or its {way}; "
                f"set first_choice = 0 or 1 in {FILE}"
            )

    doubts = [
        f"But for {misfits:,} of the rows, the label could be the candidate's {way}: "
        f"set `first_choice` in {FILE}."
        for way in ways
        if way.startswith("number") and 0 < (misfits := found[way].count(None)) < RARE * len(rows)
    ]

    def read(record: Record, choices: Sequence[str]) -> int:
        if (number := place(best, record, choices)) is None:
            raise record.error(f"the label {record[label]!r} is not the candidate's {best}")
        return number

    return Labels(shape, read, meaning=f"the candidate's {best}", doubts=doubts)
