"""How a label identifies the right candidate: by number, by letter, by text or by name."""

import string
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..._contracts.errors import HarnessError
from ..._contracts.records import Record
from ..._contracts.tasks import Shape
from ..advice import UnsettledError, excerpt, option
from .candidates import Candidates, Choices, parse_collection
from .labels import RARE, Labels, canonical, read_label
from .spec import FILE, Spec

_FROM_0, _FROM_1, _FLAGS = "number from 0", "number from 1", "place of the 1 among zeros"
_SETTINGS: dict[str, tuple[str, object]] = {
    _FROM_0: ("first_choice", 0),
    _FROM_1: ("first_choice", 1),
    "letter": ("label_is", "letter"),
    "text": ("label_is", "text"),
    "name": ("label_is", "name"),
}
"""The line of task.toml that chooses each way."""

_ROWS_TRIED = 200

Places = dict[str, list[int | None]]
"""For each way of reading the labels, the candidate that each row's label then means."""


def choose_answers(
    path: Path,
    records: Sequence[Record],
    choices: Choices,
    label: str,
    shape: Shape,
    spec: Spec,
) -> Labels:
    """The one way of naming a candidate that fits every row."""

    def place(way: str, record: Record, candidates: Candidates) -> int | None:
        return _place(
            way, record, label, candidates, choices.columns if choices.columns[1:] else ()
        )

    rows = [(record, choices.read(record)) for record in records]
    found = {way: [place(way, *row) for row in rows] for way in (*_SETTINGS, _FLAGS)}
    allowed = _allowed(spec) or list(found)
    if not _allowed(spec) and all(candidates.names for _, candidates in rows):
        # Where each row names its candidates, a label that is one of those names means that one.
        allowed = allowed if None in found["name"] else ["name"]
    best = min(allowed, key=lambda way: found[way].count(None))
    fitting = [way for way in allowed if None not in found[way]]
    if any(found[way] != found[best] for way in fitting):
        raise UnsettledError(
            f"{path}: {label!r} could be the candidate's {' or its '.join(fitting)}, and these "
            "give different answers.",
            _options(fitting, found, rows, label, spec),
        )

    def read(record: Record) -> int:
        if (number := place(best, record, choices.read(record))) is None:
            raise record.error(
                f"the label {record[label]!r} in {label!r} is not the candidate's {best}; correct "
                f"it, or set `label` or `skip` in {FILE}"
            )
        return number

    return Labels(shape, read, meaning=f"the candidate's {best}", doubts=_doubts(found, best, spec))


def fit_answers(
    records: Sequence[Record], choices: Choices, label: str
) -> tuple[int | None, ...] | None:
    """The candidates that a column means in the first rows. None if it cannot be the label."""
    rows = [(record, choices.read(record)) for record in records[:_ROWS_TRIED]]
    for way in (*_SETTINGS, _FLAGS):
        with suppress(HarnessError):
            places = tuple(_place(way, row, label, found, choices.columns) for row, found in rows)
            if None not in places:
                return places
    return None


def _allowed(spec: Spec) -> list[str]:
    if spec.label_is not in (None, "number"):
        return [str(spec.label_is)]
    if spec.first_choice is not None:
        return [(_FROM_0, _FROM_1)[spec.first_choice]]
    return [_FROM_0, _FROM_1] if spec.label_is else []


def _place(
    way: str, record: Record, column: str, candidates: Candidates, columns: Sequence[str]
) -> int | None:
    value, count = parse_collection(record, column), len(candidates.texts)
    flags = list(value.values()) if isinstance(value, Mapping) else value
    if (
        isinstance(flags, list)
        and len(flags) == count
        and flags.count(0) == count - 1
        and 1 in flags
    ):
        return flags.index(1) if way == _FLAGS else None
    is_lettered = candidates.names and all(name.isalpha() for name in candidates.names)
    ways: dict[str, Callable[[], Sequence[object]]] = {
        _FROM_0: lambda: range(count),
        _FROM_1: lambda: range(1, count + 1),
        # Some rows of ARC number their candidates, where the others have letters.
        "letter": lambda: (
            candidates.names
            if is_lettered or _is_named(value, candidates)
            else string.ascii_lowercase
        ),
        "text": lambda: candidates.texts,
        "name": lambda: candidates.names or columns,
        _FLAGS: tuple,
    }
    names, wanted = ways[way]()[:count], read_label(record, column)
    if way != "text":  # As in "(B)", "B." or "[3]".
        wanted = canonical(wanted.strip("()[].'\""))
    places = [number for number, name in enumerate(names) if canonical(name) == wanted]
    if len({names[number] for number in places}) > 1:  # As "Turkey" and "turkey" are.
        places = [number for number in places if names[number] == str(record[column]).strip()]
    return places[0] if places else None


def _is_named(value: object, candidates: Candidates) -> bool:
    return str(value).strip() in candidates.names


def _options(
    ways: Sequence[str],
    found: Places,
    rows: Sequence[tuple[Record, Candidates]],
    label: str,
    spec: Spec,
) -> list[str]:
    """A line for each way, with what it makes of a row on which the ways disagree."""
    row = next(n for n in range(len(rows)) if len({found[way][n] for way in ways}) > 1)
    record, candidates = rows[row]
    numbers = {_FROM_0, _FROM_1}.intersection(ways)
    lines = []
    for way in ways:
        key, value = (
            ("label_is", "number") if {way} == numbers and not spec.label_is else _SETTINGS[way]
        )
        answer = candidates.texts[found[way][row] or 0]
        lines.append(
            option(key, value, f"in row {row + 1}, {record[label]!r} then means {excerpt(answer)}")
        )
    return lines


def _doubts(found: Places, best: str, spec: Spec) -> list[str]:
    if spec.label_is is None and None not in found["text"] and found["text"] != found[best]:
        return [f"The label could be the candidate's text instead: set `label_is` in {FILE}."]
    if spec.first_choice is not None or spec.label_is not in (None, "number"):
        return []
    rivals = (_FROM_0, _FROM_1) if spec.label_is else (_FROM_0, _FROM_1, "text")
    return [
        f"But for {misfits:,} of the rows, the label could be the candidate's {way}: "
        f"set `{_SETTINGS[way][0]}` in {FILE}."
        for way in rivals
        if 0 < (misfits := found[way].count(None)) < RARE * len(found[way])
        and any(
            ours != theirs
            for ours, theirs in zip(found[best], found[way], strict=True)
            if theirs is not None
        )
    ]
