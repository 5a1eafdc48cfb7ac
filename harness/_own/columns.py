"""Which columns hold the texts, the candidates and the label."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .._contracts.records import Record
from .._data.delimited import column_name
from .._errors import HarnessError, unknown
from .spec import FILE, Spec

SCORES = ("score", "rating", "similarity", "stars", "relatedness")
_ANSWERS = ("answer", "answerkey", "gold")
_LABELS = (
    ("label", "labels", "gold_label"),
    ("target", "y", "class", "category", "sentiment", "quality", *_ANSWERS, *SCORES),
)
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
_CHOICE = re.compile(r"(?:choice|option|ending|answer|sol|candidate)[ _]?(\d+|[a-h])|([a-h])")
_ID = re.compile(r"(.*[ _])?(id|idx|index)|unnamed.*|")
_SAMPLE = 1000

KNOWN = {*_TEXTS, *_LISTS, *(name for names in (*_LABELS, *_PAIRS) for name in names)}


@dataclass(frozen=True, kw_only=True)
class Columns:
    texts: Sequence[str]
    choices: Sequence[str]
    label: str
    group: str | None
    cluster: str | None
    ignored: Sequence[str]


def given_columns(spec: Spec) -> list[str]:
    given = (spec.text, spec.pair, spec.label, spec.group, spec.cluster, *spec.choices)
    return [column_name(name) for name in given if name]


def choose_columns(path: Path, records: Sequence[Record], spec: Spec) -> Columns:
    sample = records[:_SAMPLE]
    names = list(dict.fromkeys(name for record in sample for name in record.columns))
    if not names:
        raise records[0].error("it has no column")
    for name in given_columns(spec):
        if name not in names:
            raise unknown(f"column of {path}, named in {FILE}:", name, names)
    free = [name for name in names if name not in given_columns(spec) and not _ID.fullmatch(name)]
    values = {name: [str(one[name]).strip() for one in sample if name in one] for name in names}

    def stuck(what: str, key: str, among: Sequence[str]) -> HarnessError:
        cause = (
            f"{'it could be any of' if among else 'its columns are'} {', '.join(among or names)}"
        )
        return HarnessError(
            f"{path}: cannot tell which column holds the {what}; {cause}. Name it in {FILE} beside "
            f'the file, as in {key} = "{(among or names)[0]}". If the file has no header, add one.'
        )

    choices = list(map(column_name, spec.choices)) or _choices(free)
    free = [name for name in free if name not in choices]
    prose = [name for name in free if sum(" " in v for v in values[name]) > len(values[name]) / 2]
    if spec.label:
        label = column_name(spec.label)
    else:
        named = ([name for name in free if name in tier] for tier in _LABELS)
        few = [name for name in free if name not in KNOWN and _repeats(values[name])]
        if len(found := next(filter(None, named), few)) != 1:
            raise stuck("label", "label", found)
        [label] = found
    if label in map(column_name, values[label]) or re.fullmatch(r"[-\d.,]+", label):
        raise records[0].error(
            f"the line above it seems to be a row, with the label {label!r}; add a header"
        )

    texts = [column_name(name) for name in (spec.text, spec.pair) if name]
    if not spec.text:
        free, prose = ([name for name in own if name != label] for own in (free, prose))
        pairs = [list(pair) for pair in _PAIRS if set(pair) <= set(free) and not spec.pair]
        found = [name for name in free if name in _TEXTS or name in prose]
        if len(pairs) != 1 and len(found) != 1:
            raise stuck("text", "text", found)
        texts = [*(pairs[0] if len(pairs) == 1 else found), *texts]
    group, cluster = (name and column_name(name) for name in (spec.group, spec.cluster))
    used = {*texts, *choices, label, group, cluster}
    ignored = [name for name in names if name and name not in used]
    return Columns(
        texts=texts, choices=choices, label=label, group=group, cluster=cluster, ignored=ignored
    )


def _choices(names: Sequence[str]) -> list[str]:
    if len(lists := [name for name in names if name in _LISTS]) == 1:
        return lists
    marks = {name: match[1] or match[2] for name in names if (match := _CHOICE.fullmatch(name))}
    ordered = sorted(marks, key=lambda name: (len(marks[name]), marks[name]))
    return ordered if len(ordered) > 1 else []


def _repeats(values: Sequence[str]) -> bool:
    return 1 < len(set(map(str.lower, values))) <= len(values) / 2
