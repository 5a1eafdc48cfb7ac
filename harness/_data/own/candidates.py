"""A row's candidate answers, in whichever form its file has them."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..._contracts.records import Record
from ..advice import excerpt, option
from ..columns import clean, values_of
from .names import SEVERAL
from .spec import FILE

_TEXT_LITERAL = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")""")
_NAME_KEYS = ("label", "letter", "key", "id")


class Candidates(NamedTuple):
    texts: tuple[str, ...]
    names: tuple[str, ...] = ()
    """What the row itself calls them, such as A to D, if it does."""


class Choices(NamedTuple):
    """Where a task's rows keep their candidates."""

    columns: Sequence[str]
    label: str | None
    """If it is one of the columns, it holds the right answer alone, and is never split."""
    separator: str | None

    def read(self, record: Record) -> Candidates:
        if not (columns := self.columns):
            return Candidates(())
        names: Sequence[object] = ()
        if len(columns) == 1:
            values, names = _unpack(record, columns[0], self.cell(record, columns[0]))
        else:
            cells = (self.cell(record, column) for column in columns)
            values = [one for cell in cells for one in (cell if isinstance(cell, list) else [cell])]
        texts = [_text(record, columns[0], value) for value in values]
        while texts and not texts[-1]:  # A row may have fewer candidates than others.
            texts.pop()
        if len(texts) < 2 or not all(texts):
            raise record.error("it needs two candidates or more, with no empty one among them")
        return Candidates(tuple(texts), tuple(map(str, names[: len(texts)])))

    def cell(self, record: Record, column: str) -> object:
        """One candidate; or several, as in `incorrect_answers` beside `correct_answer`."""
        if column not in record and len(self.columns) > 1:
            return None
        # Text is parsed only where several are expected, since "[1, 2]" can be a candidate itself.
        is_plural = len(self.columns) == 1 or column.endswith("s")
        value = parse_collection(record, column) if is_plural else record[column]
        if self.separator and isinstance(value, str) and column != self.label:
            return [part for part in value.split(self.separator) if part.strip()]
        return value


def separator_options(records: Sequence[Record], choices: Choices) -> list[str]:
    """The ways to split a column whose cells seem to hold several candidates as plain text."""
    rows = records[:200]

    def is_joined(column: str) -> bool:
        return sum(bool({*";|\n"} & {*value}) for value in values_of(rows, column)) > len(rows) / 2

    joined = list(filter(is_joined, choices.columns))
    for column in choices.columns:
        cells = [cell for row in rows if isinstance(cell := choices.cell(row, column), str)]
        is_suspect = len(choices.columns) == 1 or SEVERAL.fullmatch(column) or joined == [column]
        if is_suspect and column != choices.label and any(cells):
            lines = [
                option("choice_separator", mark, f"{excerpt(found[0])} in {column!r} is then split")
                for mark in (";", "|", "\n", ",", "/", "\N{FULLWIDTH SEMICOLON}", "、")
                if len(found := [cell for cell in cells if mark in cell]) > len(cells) / 2
            ]
            return [*lines, option("choice_separator", "", f"if {column!r} has one candidate")]
    return []


def is_by_letter(value: Mapping[str, object]) -> bool:
    return len(value) > 1 and all(len(str(key)) == 1 or str(key).isdecimal() for key in value)


def is_scored(value: object) -> bool:
    """Whether it maps each candidate's text to 0 or 1, as in BIG-bench and TruthfulQA."""
    if not isinstance(value, Mapping) or len(value) < 2 or is_by_letter(value):
        return False
    return all(type(score) in (int, float) and score in (0, 1) for score in value.values())


def parse_collection(record: Record, column: str) -> object:
    """The column's value. A list or an object that a CSV file holds as text is parsed."""
    value = record[column]
    if not (isinstance(value, str) and (text := value.strip()).startswith(("[", "{", "("))):
        return value
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError):
        return ast.literal_eval(_as_python(record, column, text))
    return value


def _as_python(record: Record, column: str, text: str) -> str:
    """NumPy prints a list without commas, and Python would join `['a' 'b']` into one text."""
    parts = _TEXT_LITERAL.split(text)
    for place in range(0, len(parts), 2):  # What is between the texts.
        if "..." in parts[place]:
            raise record.error(f"{column!r} is a NumPy array that was cut short; save it as JSON")
        between = re.sub(r"array|,\s*dtype=\w+", "", parts[place])
        parts[place] = re.sub(r"^\s+$|(?<=[\d.}])\s+(?=[-\d{])", ",", between)
    return "".join(parts)


def _unpack(
    record: Record, column: str, value: object
) -> tuple[Sequence[object], Sequence[object]]:
    """The candidates in one column, and their names."""
    if isinstance(value, Mapping):
        if is_scored(value):
            return list(value), ()
        parts = {str(key).lower(): part for key, part in value.items()}
        if isinstance(parts.get("text"), list):  # As ARC is on the Hub.
            names = parts.get("label") or []
            return parts["text"], names if len(names) == len(parts["text"]) else []
        if not any(isinstance(part, list | dict) for part in value.values()):
            # The order of a JSON object's keys means nothing, and letters have their own.
            keys = sorted(value, key=lambda k: (len(str(k)), str(k).lower()))
            keys = keys if is_by_letter(value) else list(value)
            return [value[key] for key in keys], keys
    elif isinstance(value, list | tuple):
        if not (value and all(isinstance(item, Mapping) for item in value)):
            beside = f"{column.rpartition('.')[0]}.label"  # As `choices.text` has.
            names = record[beside] if beside in record else None  # noqa: SIM401
            return value, names if isinstance(names, list) and len(names) == len(value) else ()
        objects = [{str(key).lower(): part for key, part in item.items()} for item in value]
        name = next((key for key in _NAME_KEYS if all(key in item for item in objects)), None)
        rest = ["text"] if "text" in objects[0] else [key for key in objects[0] if key != name]
        if len(rest) != 1:
            raise record.error(
                f"the objects in {column!r} have the parts {', '.join(objects[0])}; in {FILE}, set "
                f'choices = "{column}.PART" with the one that holds the text'
            )
        return [item.get(rest[0]) for item in objects], [item[name] for item in objects if name]
    raise record.error(f"{column!r} should be a list of candidates, but is {excerpt(value)}")


def _text(record: Record, column: str, value: object) -> str:
    if value is None or isinstance(value, int | float):
        return "" if value is None or str(value) == "nan" else str(value)
    return clean(record.with_values({column: value}).text(column))
