"""Which columns hold the texts, the candidates and the label."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._contracts.errors import HarnessError, unknown
from ..._contracts.records import Record
from ..delimited import column_name
from .spec import FILE, Spec

SCORES = ("score", "rating", "similarity", "stars", "relatedness")
_LABELS = ("label", "labels", "gold_label")
_ANSWERS = ("answer", "answerkey", "gold")
_LIKELY_LABELS = ("target", "y", "class", "category", "sentiment", "quality", *_ANSWERS, *SCORES)
_TEXTS = ("text", "sentence", "review", "question", "content", "tweet", "goal")
_PAIRS = (
    ("text", "pair"),
    ("text_a", "text_b"),
    ("text1", "text2"),
    ("sentence1", "sentence2"),
    ("sentence_1", "sentence_2"),
    ("sentence_a", "sentence_b"),
    ("question1", "question2"),
    ("premise", "hypothesis"),
    ("question", "sentence"),
    ("passage", "question"),
    ("context", "question"),
    ("article", "question"),
    ("#1 string", "#2 string"),
)
_LISTS = ("choices", "options", "endings")
_CHOICE = re.compile(
    r"(?:choice|option|op|ending|answer|ans|sol|candidate)[ _-]?(\d+|[a-h])|([a-h])"
)
_ID = re.compile(r"(?!label|class)(.*[ _])?(id|idx|index)|unnamed.*|")
_PROSE = re.compile("[ ]|[\u3040-\u9fff]{5}")  # Chinese and Japanese have no spaces.

KNOWN = {*_TEXTS, *_LISTS, *_LABELS, *_LIKELY_LABELS, *(name for pair in _PAIRS for name in pair)}

Values = Mapping[str, Sequence[str]]
"""By column."""


@dataclass(frozen=True, kw_only=True)
class Columns:
    texts: Sequence[str]
    choices: Sequence[str]
    label: str
    group: str | None
    cluster: str | None
    ignored: Sequence[str]
    doubts: Sequence[str]
    """Other readings, less likely than this one."""

    def check(self, path: Path, records: Sequence[Record]) -> None:
        """Refuse another file whose candidates would be read only in part."""
        known = {*self.choices, *self.ignored, *self.texts, self.label, self.group, self.cluster}
        for name in _names(records) if len(self.choices) > 1 else ():
            if name not in known and _CHOICE.fullmatch(name):
                raise HarnessError(
                    f"{path} has a candidate in {name!r}, which training has not. Name the columns "
                    "alike in every file; training's may be empty."
                )


def given_columns(spec: Spec) -> list[str]:
    given = (spec.text, spec.pair, spec.label, spec.group, spec.cluster, *spec.choices)
    return [column_name(name) for name in given if name]


def choose_columns(path: Path, records: Sequence[Record], spec: Spec) -> Columns:
    names, given = _names(records), given_columns(spec)
    if not names:
        raise records[0].error("it has no column")
    for name in given:
        if name not in names:
            raise unknown(f"column of {path}, named in {FILE}:", name, names)
    unnamed = [name for name in names if name not in given and not _ID.fullmatch(name)]
    choices = list(map(column_name, spec.choices)) or _choices(unnamed)
    free = {
        name: [str(record[name]).strip() for record in records if name in record]
        for name in unnamed
        if name not in choices
    }

    def only(found: Sequence[str], key: str, more: str = "") -> str:
        if len(found) == 1:
            return found[0]
        cause = "it could be any of" if found else "its columns are"
        raise HarnessError(
            f"{path}: cannot tell which column holds the {key}; {cause} "
            f'{", ".join(found or names)}. In {FILE} beside the file, set {key} = "COLUMN"{more}. '
            "If the file has no header, add one."
        )

    doubts = []
    if spec.label:
        label = column_name(spec.label)
    else:
        repeating = [name for name in free if name not in KNOWN and _repeats(free[name])]
        named = ([name for name in free if name in tier] for tier in (_LABELS, _LIKELY_LABELS))
        label = only(next(filter(None, named), repeating), "label")
        if label not in _LABELS and (rivals := [name for name in repeating if name != label]):
            doubts.append(f"The label could be {_either(rivals)} instead: set `label` in {FILE}.")
        is_row = label in map(column_name, free.pop(label)) or re.fullmatch(r"[-\d.,]+", label)
        if is_row and (KNOWN | set(given)).isdisjoint(names):
            raise records[0].error(
                f"the line above it seems to be a row, with the label {label!r}; add a header"
            )

    texts = [column_name(name) for name in (spec.text, spec.pair) if name]
    if not spec.text:
        pairs = [pair for pair in _PAIRS if set(pair) <= set(free) and not spec.pair]
        prose = [name for name in free if name in _TEXTS or _is_prose(free[name])]
        second = ", and any second text as pair"
        texts = list(pairs[0]) if len(pairs) == 1 else [only(prose, "text", second), *texts]
        if unread := [name for name in prose if name not in texts]:
            doubts.append(
                f"No model sees the text in {_either(unread)}: set `text` and `pair` in {FILE}."
            )

    group, cluster = (name and column_name(name) for name in (spec.group, spec.cluster))
    used = {*texts, *choices, label, group, cluster}
    return Columns(
        texts=texts,
        choices=choices,
        label=label,
        group=group,
        cluster=cluster,
        ignored=[name for name in names if name and name not in used],
        doubts=doubts,
    )


def _names(records: Sequence[Record]) -> list[str]:
    return list(dict.fromkeys(name for record in records for name in record.columns))


def _choices(names: Sequence[str]) -> list[str]:
    if len(lists := [name for name in names if name in _LISTS]) == 1:
        return lists
    marks = {name: match[1] or match[2] for name in names if (match := _CHOICE.fullmatch(name))}
    ordered = sorted(marks, key=lambda name: (len(marks[name]), marks[name]))
    return ordered if len(ordered) > 1 else []


def _repeats(values: Sequence[str]) -> bool:
    return 1 < len(set(map(str.lower, values))) <= len(values) / 2


def _is_prose(values: Sequence[str]) -> bool:
    return sum(bool(_PROSE.search(value)) for value in values) > len(values) / 2


def _either(names: Iterable[str]) -> str:
    return " or ".join(map(repr, names))
