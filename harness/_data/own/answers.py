"""How a label identifies the right candidate: by number, by letter, by text or by name."""

import string
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..._contracts.errors import HarnessError
from ..._contracts.records import Record
from ..._contracts.tasks import Shape
from ..advice import UnsettledError, excerpt, option
from ..columns import clean
from .candidates import Choices, parse_collection
from .labels import RARE, Labels, canonical, read_label
from .spec import FILE, Spec

_NUMBERS, _FLAGS = ("number from 0", "number from 1"), "place of the 1 among zeros"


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
            raise record.error(
                f"the label {record[label]!r} in {label!r} is not the candidate's {best}; correct "
                f"it, or set `label` or `skip` in {FILE}"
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
    label, places = read_label(record, column), {}
    bare = canonical(label.strip("()[].'\""))  # As in "(B)", "B." or "[3]".
    for way, names in ways.items():
        wanted = label if way == "text" else bare
        found = [n for n, name in enumerate(names[: len(texts)]) if canonical(name) == wanted]
        if len({names[n] for n in found}) > 1:  # As "Turkey" and "turkey" are.
            found = [n for n in found if names[n] == clean(str(record[column]).strip())]
        places |= {way: found[0]} if found else {}
    return places
