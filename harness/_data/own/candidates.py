"""A row's candidate answers in whichever form its file has them, and which one its label means."""

import ast
import json
import re
import string
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..._contracts.data import Record
from ..._contracts.errors import HarnessError
from ..._contracts.tasks import Shape
from ..advice import UnsettledError, excerpt, option
from ..columns import clean, value_of
from .labels import RARE, Labels, canonical, read_label
from .names import SEVERAL
from .spec import FILE, Spec

_TEXT_LITERAL = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")""")
_MARKS = ";|\n,/、\N{FULLWIDTH SEMICOLON}\N{FULLWIDTH COMMA}"
_NAME_KEYS = ("label", "letter", "key", "id")
_NUMBERS, _FLAGS = ("number from 0", "number from 1"), "place of the 1 among zeros"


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
    cells = {
        column: [cell for row in records if isinstance(cell := choices.cell(row, column), str)]
        for column in choices.columns
    }
    shares = {
        column: {mark: sum(mark in cell for cell in texts) / len(records) for mark in _MARKS}
        for column, texts in cells.items()
    }
    # A sole column of wrong answers may have several in only a few rows.
    least = 0.05 if len(cells.keys() - {choices.label}) == 1 else 0.5
    for column, texts in cells.items():
        own, others = shares[column], [shares[other] for other in cells if other != column]
        marks = sorted(filter(own.get, _MARKS), key=lambda mark: -own[mark])
        stands_out = any(own[m] > max([least, *(5 * other[m] for other in others)]) for m in marks)
        is_suspect = not others or SEVERAL.fullmatch(column) or (stands_out and len(records) > 4)
        if is_suspect and column != choices.label and any(texts):
            lines = [option("choice_separator", m, f"in {own[m]:.0%} of {column!r}") for m in marks]
            whole = f"if {excerpt(max(texts, key=len))} is one candidate"
            return [*lines, option("choice_separator", "", whole)]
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
            names = value_of(record, f"{column.rpartition('.')[0]}.label")  # For `choices.text`.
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


def choose_answers(
    path: Path, records: Sequence[Record], choices: Choices, label: str, shape: Shape, spec: Spec
) -> Labels:
    """The way of naming a candidate that fits every row, unless another nearly does."""
    rows = [_places(record, label, choices) for record in records]
    ways = [*_NUMBERS, "letter", "text", "name", _FLAGS]
    misfits = {way: sum(way not in row for row in rows) for way in ways}
    if spec.label_is not in (None, "number"):
        ways = [str(spec.label_is)]
    elif spec.first_choice is not None or spec.label_is:
        ways = list(_NUMBERS) if spec.first_choice is None else [_NUMBERS[spec.first_choice]]
    elif label in choices.columns and choices.columns[1:]:
        ways = ["text"]
    elif not misfits["name"] and choices.read(records[0]).names:
        ways = ["name"]  # A label that is one of the row's own names for them means that one.
    best = min(ways, key=misfits.__getitem__)
    ways = [way for way in ways if misfits[way] < RARE * len(rows) and not misfits[best]]
    for record, row in zip(records, rows, strict=True):
        if len({row[way] for way in ways if way in row}) > 1:
            lines = []
            for way in filter(row.__contains__, ways):
                line: tuple[str, object] = ("label_is", "number" if way in _NUMBERS else way)
                if way in _NUMBERS and set(_NUMBERS) <= set(ways):
                    line = ("first_choice", _NUMBERS.index(way))
                answer = excerpt(choices.read(record).texts[row[way]])
                lines.append(option(*line, f"{record[label]!r} then means {answer}"))
            cause = f"{label!r} could be the candidate's {' or its '.join(ways)}"
            raise UnsettledError(f"{path}: {cause}, and these give different answers.", lines)

    def read(record: Record) -> int:
        if (number := _places(record, label, choices).get(best)) is None:
            way = best if misfits[best] < len(rows) or spec.label_is else "text, number or letter"
            raise record.error(
                f"the label {record[label]!r} in {label!r} is not the candidate's {way}; correct "
                f"it, or set `label`, `choices` or `skip` in {FILE}"
            )
        return number

    doubts = []
    if not (spec.label_is or misfits["text"]) and any(r["text"] != r.get(best) for r in rows):
        doubts = [f"The label could be the candidate's text instead: set `label_is` in {FILE}."]
    return Labels(shape, read, meaning=f"the candidate's {best}", doubts=doubts)


def fit_answers(records: Sequence[Record], choices: Choices, label: str) -> tuple[int, ...] | None:
    """The candidates that a column means in the first rows. None if it cannot be the label."""
    with suppress(HarnessError):
        rows = [_places(record, label, choices) for record in records[:200]]
        for way in rows[0]:
            if all(way in row for row in rows):
                return tuple(row[way] for row in rows)
    return None


def _places(record: Record, column: str, choices: Choices) -> dict[str, int]:
    """The candidate that the label means, in each way of reading it that fits this row."""
    (texts, own_names), value = choices.read(record), parse_collection(record, column)
    flags = list(value.values()) if isinstance(value, Mapping) else value
    is_flags = isinstance(flags, list) and len(flags) == len(texts) == flags.count(0) + 1
    if isinstance(flags, list) and is_flags and 1 in flags:
        return {_FLAGS: flags.index(1)}
    # Some rows of ARC number their candidates, where the others have letters.
    are_letters = own_names and (all(map(str.isalpha, own_names)) or str(value) in own_names)
    ways: dict[str, Sequence[object]] = {
        _NUMBERS[0]: range(len(texts)),
        _NUMBERS[1]: range(1, len(texts) + 1),
        "letter": own_names if are_letters else string.ascii_lowercase,
        "text": texts,
        "name": own_names or (choices.columns if choices.columns[1:] else ()),
    }
    label, places = read_label(record, column), dict[str, int]()
    bare = canonical(label.strip("()[].'\""))  # As in "(B)", "B." or "[3]".
    for way, names in ways.items():
        wanted = label if way == "text" else bare
        found = [n for n, name in enumerate(names[: len(texts)]) if canonical(name) == wanted]
        if len({names[n] for n in found}) > 1:  # As "Turkey" and "turkey" are.
            found = [n for n in found if names[n] == clean(str(record[column]).strip())]
        places |= {way: found[0]} if found else {}
    return places
