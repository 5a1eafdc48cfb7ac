"""What the label column means: classes, or numbers to regress on."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from ..._contracts.data import Record
from ..._contracts.tasks import Shape
from ..columns import value_of
from ..tables import NUMBER
from .names import SCORES
from .spec import FILE, Spec

_WHOLE = re.compile(r"[-+]?\d+[.,]?0{0,2}|[-+]?\d+\.0*")
_THOUSANDS = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+(?!\d)") for mark in ",."}
_GROUPED = re.compile(r"[-+]?\d{1,3}([.,]\d{3})+[.,]\d+")
_MISSING = {"-", "--", "?", "na", "n/a", "#n/a", "nan", "null"}
RARE = 0.05
"""In a smaller share of the rows, a label may be a slip."""


@dataclass(frozen=True)
class Labels:
    """How a task's label column is read."""

    shape: Shape
    read: Callable[[Record], int | float | None]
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
    """Blank if the column is absent, null or NaN. Some data sets keep a label in a list."""
    if isinstance(value := value_of(record, column), list) and len(value) < 2:
        value = next(iter(value), None)
    return "" if value is None else canonical(value)


def read_label(record: Record, column: str) -> str:
    if isinstance(value := record[column], dict) or (isinstance(value, list) and value[1:]):
        fix = f'to take the first, set label = "{column}.0" in {FILE}'
        raise record.error(f"{column!r} holds several labels, and a task takes one per row; {fix}")
    if not (label := label_or_blank(record, column)):
        fix = f'to leave such rows out, set skip = "" in {FILE}'
        raise record.error(f"the label, {column!r}, is empty; {fix}")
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
            f'set `label` or `shape` in {FILE}, such as shape = "generation" for written answers'
        )
    classes = tuple(dict.fromkeys(map(canonical, spec.labels)) or sorted(counts, key=_by_value))
    places = {name: place for place, name in enumerate(classes)}
    for name in () if spec.labels else counts:
        if cause := _why_stray(name, counts, mostly_numbers=mostly_numbers):
            fix = f"in {FILE}, list `labels` if it is a class, or `skip` it"
            raise records[labels.index(name)].error(f"the label {name!r} {cause}; {fix}")

    def read(record: Record) -> int:
        if (label := read_label(record, column)) not in places:
            cause = f"is not one of training's: {', '.join(classes)}"
            cause += f'; for written answers, set shape = "generation" in {FILE}' * (
                column == "answer"
            )
            raise record.error(f"the label {record[column]!r} {cause}")
        return places[label]

    meaning = ", ".join(classes) if len(classes) <= 12 else f"{len(classes)} classes"
    meaning += f"; F1 is that of {classes[-1]}" if "f1" in spec.metrics else ""
    doubts = [] if spec.labels else list(_doubts(classes, counts, spec))
    return Labels(Shape.CLASSIFICATION, read, classes, meaning, doubts)


def _by_value(name: str) -> tuple[float, str]:
    return int(name) if re.fullmatch(r"-?\d{1,18}", name) else math.inf, name


def _why_stray(name: str, counts: Counter[str], *, mostly_numbers: bool) -> str | None:
    """For a label that is surely a slip, and would become a class."""
    if mostly_numbers and not NUMBER.fullmatch(name):
        return "is not a number, as most are"
    if name == "-1" and sum(bool(NUMBER.fullmatch(other)) for other in counts) == 1:
        return "usually marks an unlabelled row"
    bare = name.strip(".,;:!*'\"")
    return f"is nearly {bare!r}" if bare != name and bare in counts else None


def _doubts(classes: Sequence[str], counts: Counter[str], spec: Spec) -> Iterator[str]:
    parts = {name: {*re.findall(r"[^\s,;|+/&'\"\[\]]+", name)} - {"and"} for name in classes}
    uses = Counter(part for found in parts.values() for part in found)
    several = []
    for name, found in parts.items():
        is_rare = counts[name] < RARE * counts.total()
        if name in _MISSING or (name == "-1" and is_rare and len(classes) > 2):
            yield f"The class {name!r} may mean no label: `skip` it, or list `labels` in {FILE}."
        is_list = re.search("[,;|]", name) and any(uses[part] > 1 for part in found)
        several += [name] if len(found) > 1 and (is_list or found <= counts.keys()) else []
    if several:
        yield (
            f"Some rows seem to have several labels, such as {several[0]!r}, and each combination "
            f"is read as a class of its own. If that is meant, list `labels` in {FILE}."
        )
    if "f1" in spec.metrics and classes[1].startswith(("no", "un", "neg")):
        yield f"F1 is seldom meant for {classes[1]!r}: order `labels` in {FILE}."


def _numbers(records: Sequence[Record], column: str, spec: Spec) -> Labels:
    commas = [] if spec.decimal else [record for record in records if "," in str(record[column])]
    are_few = len(commas) < len(records) / 2 and not (column in SCORES or spec.shape)
    if commas and (are_few or all(_THOUSANDS[","].fullmatch(_spell(r[column])) for r in commas)):
        raise commas[0].error(
            f"the comma in {commas[0][column]!r} could mark decimals or thousands, or part several "
            f'labels; in {FILE}, set decimal = "," or ".", or else `skip` such labels'
        )
    decimal = spec.decimal or ("," if commas else ".")
    other = "." if decimal == "," else ","

    def read(record: Record) -> float:
        text = read_label(record, column)
        if isinstance(record[column], str):
            text = _spell(record[column])
            if spec.decimal and _THOUSANDS[other].match(text):
                text = text.replace(other, "")
            text = "" if other in text else text.replace(",", ".")
        if not NUMBER.fullmatch(text) or not math.isfinite(float(text)):
            cause = "is not a number, or is not written as the others are"
            raise record.error(f"the label {record[column]!r} {cause}")
        return float(text)

    meaning = "a number, with a decimal comma" if decimal == "," else "a number"
    return Labels(Shape.REGRESSION, read, meaning=meaning)
