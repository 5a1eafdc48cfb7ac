"""What the label column means: classes, or numbers to regress on."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ..._contracts.records import Record
from ..._contracts.tasks import Shape
from ..tables import NUMBER
from .names import SCORES
from .spec import FILE, Spec

_WHOLE = re.compile(r"[-+]?\d+[.,]?0{0,2}|[-+]?\d+\.0*")
_THOUSANDS = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+(?!\d)") for mark in ",."}
_GROUPED = re.compile(r"[-+]?\d{1,3}([.,]\d{3})+[.,]\d+")
_MISSING = {"-", "--", "?", "na", "n/a", "#n/a", "nan", "null"}
_NEGATIVE = re.compile("no|un|neg")
RARE = 0.05
"""In a smaller share of the rows, a label may be a slip."""


@dataclass(frozen=True)
class Labels:
    """How a task's label column is read."""

    shape: Shape
    read: Callable[[Record], int | float]
    classes: tuple[str, ...] = ()
    meaning: str = ""
    doubts: Sequence[str] = ()


def _spell(value: object) -> str:
    text = unicodedata.normalize("NFKC", str(value)).replace("\N{MINUS SIGN}", "-")
    return " ".join(text.lower().split())


def canonical(value: object) -> str:
    """One spelling for 1, 1.0 and " 1,0 ", and for Yes and yes."""
    text = _spell(value)
    return re.sub(r"[.,]0*$", "", text).removeprefix("+") if _WHOLE.fullmatch(text) else text


def label_or_blank(record: Record, column: str) -> str:
    """Blank if the column is absent, null or NaN."""
    if column not in record or (value := _single(record[column])) is None:
        return ""
    return "" if isinstance(value, float) and math.isnan(value) else canonical(value)


def _single(value: object) -> object:
    """Some data sets keep each label in a list of its own."""
    return next(iter(value), None) if isinstance(value, list) and len(value) < 2 else value


def read_label(record: Record, column: str) -> str:
    if isinstance(_single(record[column]), list | dict):
        raise record.error(
            f"{column!r} holds several labels, and a task takes one per row; to take the first, "
            f'set label = "{column}.0" in {FILE}'
        )
    if not (label := label_or_blank(record, column)):
        raise record.error(
            f'the label, {column!r}, is empty; to leave such rows out, set skip = "" in {FILE}'
        )
    return label


def choose_labels(records: Sequence[Record], column: str, spec: Spec) -> Labels:
    labels = [read_label(record, column) for record in records]
    if len(counts := Counter(labels)) < 2:
        raise records[0].error(f"every {column!r} is {labels[0]!r}, so there is nothing to learn")
    numbers = [label for label in labels if NUMBER.fullmatch(label) or _GROUPED.fullmatch(label)]
    fractions = any(re.search("[.,e]", number) for number in numbers)
    shape = spec.shape or (Shape.CLASSIFICATION if spec.labels else None)
    mostly_numbers = shape is None and len(numbers) > len(labels) / 2
    if shape is Shape.REGRESSION or (
        mostly_numbers and len(counts) > 2 and (fractions or column in SCORES)
    ):
        return _numbers(records, column, spec)
    if shape is None and len(counts) > max(20, len(labels) / 2):
        raise records[0].error(
            f"{column!r} has {len(counts):,} values in {len(labels):,} rows, which is a lot; "
            f"set `label` or `shape` in {FILE}"
        )
    if spec.labels:
        return _classes(tuple(dict.fromkeys(map(canonical, spec.labels))), column, spec, ())
    _refuse_strays(records, labels, mostly_numbers=mostly_numbers)
    classes = tuple(sorted(counts, key=_by_value))
    return _classes(classes, column, spec, list(_doubts(classes, counts, spec)))


def _by_value(name: str) -> tuple[float, str]:
    return int(name) if re.fullmatch(r"-?\d{1,18}", name) else math.inf, name


def _refuse_strays(
    records: Sequence[Record], labels: Sequence[str], *, mostly_numbers: bool
) -> None:
    """Labels that are surely slips, and would become classes."""
    distinct = set(labels)
    numbers = set(filter(NUMBER.fullmatch, distinct))
    for record, label in zip(records, labels, strict=True):
        if mostly_numbers and label not in numbers:
            cause = "is not a number, as most are"
        elif label == "-1" and numbers == {label}:
            cause = "usually marks an unlabelled row"
        elif (bare := label.strip(".,;:!*'\"")) != label and bare in distinct:
            cause = f"is nearly {bare!r}"
        else:
            continue
        raise record.error(
            f"the label {label!r} {cause}; in {FILE}, list `labels` if it is a class, or `skip` it"
        )


def _doubts(classes: Sequence[str], counts: Counter[str], spec: Spec) -> Iterator[str]:
    for name in classes:
        is_rare = counts[name] < RARE * counts.total()
        if name in _MISSING or (name == "-1" and is_rare and len(classes) > 2):
            yield f"The class {name!r} may mean no label: `skip` it, or list `labels` in {FILE}."
    if several := _several_labels(classes):
        yield (
            f"Some rows seem to have several labels, such as {several!r}, and each combination is "
            f"read as a class of its own. If that is meant, list `labels` in {FILE}."
        )
    if "f1" in spec.metrics and _NEGATIVE.match(classes[1]):
        yield f"F1 is seldom meant for {classes[1]!r}: order `labels` in {FILE}."


def _several_labels(classes: Sequence[str]) -> str | None:
    """A class that is made of others, or that shares a part with another as lists do."""
    parts = {
        name: set(re.split(r"\s*[,;|+/&]\s*|\s+and\s+", name.strip("[]{}()"))) for name in classes
    }
    for name in classes:
        others = [parts[other] for other in classes if other != name]
        is_list = re.search("[,;|]", name) and any(parts[name] & other for other in others)
        by_space = " " in name and all(word in classes for word in name.split())
        if by_space or (len(parts[name]) > 1 and (is_list or parts[name] <= set(classes))):
            return name
    return None


def _classes(classes: tuple[str, ...], column: str, spec: Spec, doubts: Sequence[str]) -> Labels:
    places = {name: place for place, name in enumerate(classes)}

    def read(record: Record) -> int:
        if (label := read_label(record, column)) not in places:
            raise record.error(
                f"the label {record[column]!r} is not one of training's: {', '.join(classes)}"
            )
        return places[label]

    meaning = ", ".join(classes) if len(classes) <= 12 else f"{len(classes)} classes"
    meaning += f"; F1 is that of {classes[-1]}" if "f1" in spec.metrics else ""
    return Labels(Shape.CLASSIFICATION, read, classes, meaning, doubts)


def _numbers(records: Sequence[Record], column: str, spec: Spec) -> Labels:
    commas = [] if spec.decimal else [record for record in records if "," in str(record[column])]
    if commas and all(_THOUSANDS[","].fullmatch(_spell(record[column])) for record in commas):
        raise commas[0].error(
            f"the comma in {commas[0][column]!r} could mark decimals or thousands; set "
            f'decimal = "," or "." in {FILE}'
        )
    decimal = spec.decimal or ("," if commas else None)

    def read(record: Record) -> float:
        text = read_label(record, column)
        if isinstance(record[column], str):
            text = _with_point(_spell(record[column]), decimal, given=bool(spec.decimal))
        if "," in text or not NUMBER.fullmatch(text) or not math.isfinite(float(text)):
            raise record.error(
                f"the label {record[column]!r} is not a number, or is not written as the others are"
            )
        return float(text)

    doubts = []
    if commas and len(commas) < len(records) / 2 and not (column in SCORES or spec.shape):
        doubts.append(
            "The commas may part several labels instead, and a task takes one label per row. If "
            f"they do, `skip` those labels in {FILE}. Only if they mark decimals, set `decimal`."
        )
    meaning = "a number, with a decimal comma" if decimal == "," else "a number"
    return Labels(Shape.REGRESSION, read, meaning=meaning, doubts=doubts)


def _with_point(text: str, decimal: str | None, *, given: bool) -> str:
    """As Python spells the number; or nothing, if its marks could mean two things."""
    other = "." if decimal == "," else ","
    if _THOUSANDS[other].match(text):
        if not given:
            return ""
        text = text.replace(other, "")
    text = canonical(text)
    # Where nothing has settled the mark, a comma that cannot be of thousands is one.
    return "" if decimal and other in text else text.replace(",", ".")
