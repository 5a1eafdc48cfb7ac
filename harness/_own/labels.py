"""What the label column means: classes, numbers, or one of the row's candidates."""

import math
import re
import string
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .._contracts.records import Record
from .._contracts.tasks import Shape
from .columns import SCORES
from .spec import FILE, Spec

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?")
_WHOLE = re.compile(r"[-+]?\d+[.,]?0{0,2}|[-+]?\d+\.0*")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

Choices = Sequence[str]


@dataclass(frozen=True)
class Labels:
    shape: Shape
    read: Callable[[Record, Choices], int | float]
    classes: tuple[str, ...] = ()
    meaning: str = ""


def spell(value: object) -> str:
    text = unicodedata.normalize("NFKC", str(value)).replace("\N{MINUS SIGN}", "-")
    return " ".join(text.lower().split())


def canonical(value: object) -> str:
    """One spelling for 1, 1.0 and " 1,0 ", and for Yes and yes."""
    text = spell(value)
    return re.sub(r"[.,]0*$", "", text).removeprefix("+") if _WHOLE.fullmatch(text) else text


def label_or_blank(record: Record, column: str) -> str:
    """Blank if the column is absent, null or NaN."""
    if column not in record or (value := record[column]) is None:
        return ""
    return "" if isinstance(value, float) and math.isnan(value) else canonical(value)


def _label(record: Record, column: str) -> str:
    if isinstance(record[column], list | dict):
        raise record.error(f"the label, {column!r}, should be one value")
    if not (label := label_or_blank(record, column)):
        raise record.error(
            f'the label, {column!r}, is empty; to leave such rows out, set skip = "" in {FILE}'
        )
    return label


def choose_labels(records: Sequence[Record], column: str, spec: Spec) -> Labels:
    labels = [_label(record, column) for record in records]
    if len(distinct := set(labels)) < 2:
        raise records[0].error(f"every {column!r} is {labels[0]!r}, so there is nothing to learn")
    numbers = [label for label in labels if _NUMBER.fullmatch(label)]
    fractions = any(re.search("[.,e]", number) for number in numbers)
    shape = spec.shape or (Shape.CLASSIFICATION if spec.labels else None)
    mostly_numbers = len(numbers) > len(labels) / 2
    if shape is None and mostly_numbers and len(distinct) > 2:
        shape = Shape.REGRESSION if fractions or column in SCORES else None
    if shape is Shape.REGRESSION:
        return _numbers(records, column, spec)
    if shape is None and len(distinct) > max(20, len(labels) / 2):
        raise records[0].error(
            f"{column!r} has {len(distinct):,} values in {len(labels):,} rows, which is a lot; "
            f"set `label` or `shape` in {FILE}"
        )
    if not spec.labels:
        _refuse_strays(records, labels, mostly_numbers=shape is None and mostly_numbers)
    order = sorted(
        distinct, key=lambda name: (len(name), name) if name.isdecimal() else (math.inf, name)
    )
    return _classes(tuple(dict.fromkeys(map(canonical, spec.labels or order))), column)


def _refuse_strays(
    records: Sequence[Record], labels: Sequence[str], *, mostly_numbers: bool
) -> None:
    """Labels that look like slips, or like marks of a missing one, and would become classes."""
    distinct = set(labels)
    numbers = set(filter(_NUMBER.fullmatch, distinct))
    for record, label in zip(records, labels, strict=True):
        if mostly_numbers and label not in numbers:
            cause = "is no number, as most are"
        elif label == "-1" and numbers == {label}:
            cause = "usually marks an unlabelled row"
        elif (bare := label.strip(".,;:!*'\"")) != label and bare in distinct:
            cause = f"is nearly {bare!r}"
        else:
            continue
        raise record.error(
            f"the label {label!r} {cause}; in {FILE}, list `labels` if it is a class, or `skip` it"
        )


def _classes(classes: tuple[str, ...], column: str) -> Labels:
    places = {name: place for place, name in enumerate(classes)}

    def read(record: Record, _: Choices) -> int:
        if (label := _label(record, column)) not in places:
            raise record.error(
                f"the label {record[column]!r} is not one of training's: {', '.join(classes)}"
            )
        return places[label]

    shown = ", ".join(classes) if len(classes) <= 12 else f"{len(classes)} classes"
    return Labels(Shape.CLASSIFICATION, read, classes, shown)


def _numbers(records: Sequence[Record], column: str, spec: Spec) -> Labels:
    commas = [record for record in records if "," in str(record[column])]
    if not spec.decimal and commas and all(_THOUSANDS.fullmatch(spell(r[column])) for r in commas):
        raise commas[0].error(
            f"the comma in {commas[0][column]!r} could mark decimals or thousands; set "
            f'decimal = "," or "." in {FILE}'
        )
    decimal = spec.decimal or ("," if commas else None)

    def read(record: Record, _: Choices) -> float:
        text = _label(record, column)
        if isinstance(record[column], str):
            if spec.decimal == "." and _THOUSANDS.match(text):
                text = text.replace(",", "")
            # Where nothing has settled the mark, a comma that cannot be of thousands is one.
            if decimal == "," or (decimal is None and not _THOUSANDS.fullmatch(text)):
                text = "two marks" if decimal and "." in text else text.replace(",", ".")
        if "," in text or not _NUMBER.fullmatch(text) or not math.isfinite(float(text)):
            raise record.error(
                f"the label {record[column]!r} is no number, or is not written as the others are"
            )
        return float(text)

    meaning = "a number, with a decimal comma" if decimal == "," else "a number"
    return Labels(Shape.REGRESSION, read, meaning=meaning)


def choose_answers(
    rows: Sequence[tuple[Record, Choices]], column: str, shape: Shape, spec: Spec
) -> Labels:
    """The one way of naming a candidate that fits every row."""
    ways: dict[str, Callable[[Choices], list[str]]] = {
        "the candidate's number from 0": lambda own: [str(n) for n in range(len(own))],
        "the candidate's number from 1": lambda own: [str(n + 1) for n in range(len(own))],
        "the candidate's letter": lambda own: list(string.ascii_lowercase[: len(own)]),
        "the candidate's text": lambda own: list(map(canonical, own)),
    }
    if spec.first_choice is not None:
        ways = dict([list(ways.items())[spec.first_choice]])
    fits = {
        way: sum(_label(r, column) in names(own) for r, own in rows) for way, names in ways.items()
    }
    [meaning, *others] = (way for way, count in fits.items() if count == max(fits.values()))
    if others and fits[meaning] == len(rows):
        raise rows[0][0].error(
            f"{column!r} could be {meaning} or {others[0]}; set first_choice = 0 or 1 in {FILE}"
        )

    def read(record: Record, choices: Choices) -> int:
        if (label := _label(record, column)) not in (names := ways[meaning](choices)):
            raise record.error(f"the label {record[column]!r} is not {meaning}")
        return names.index(label)

    return Labels(shape, read, meaning=meaning)
