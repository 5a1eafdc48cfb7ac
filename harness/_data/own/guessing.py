"""What a column's name and its values suggest that it holds."""

import re
import string
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from ..._contracts.records import Record
from ..delimited import column_name

SCORES = ("score", "rating", "similarity", "stars", "relatedness")
LABELS = ("label", "labels", "gold_label")
ANSWERS = ("answer", "answerkey", "gold")
LIKELY_LABELS = ("target", "y", "class", "category", "sentiment", "quality", *ANSWERS, *SCORES)
TEXTS = ("text", "sentence", "review", "question", "content", "tweet", "goal")
PAIRS = (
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
STEMS = ("question.stem", "question_stem")
"""The question in AI2's layout, in the official files and on the Hub."""
LISTS = ("choices", "options", "endings", "question.choices")
KNOWN = {*TEXTS, *LISTS, *LABELS, *LIKELY_LABELS, *(name for pair in PAIRS for name in pair)}

LIKE_AN_ANSWER = re.compile(r"(?<!in)correct|answer|gold|target|solution|^(ans|cop|key)$")
RIGHT_ANSWER = re.compile(r"((correct|right|best)[ _-]?)answer")
WRONG_ANSWER = re.compile(r"((incorrect|wrong)[ _-]?answer|distractor)(s|[ _-]?\d+)")

_CHOICE = re.compile(
    r"((?:choice|option|op|ending|answer|ans|sol|candidate)[ _-]?(?=.)|(?=.$))(\d+|[a-z])"
)
_NUMBERED = re.compile(r"(.*\D)(\d+)|(.*[ _.-])([a-z])")
_ID = re.compile(r"(?!label|class)(.*[ _.])?(id|idx|index)|unnamed.*|")
_SPACED = re.compile("[ ]|[\u3040-\u9fff]{5}")  # Chinese and Japanese have no spaces.
_SENTENCE = re.compile("\\S+ +\\S+ +\\S|[\u3040-\u9fff]{5}")
_SAMPLE = 2_000


def column_names(records: Sequence[Record]) -> list[str]:
    """With a dotted path for each part of a nested object, unless that holds the candidates."""

    def paths(name: str, value: Any) -> Iterator[str]:
        is_object = isinstance(value, Mapping) and bool(value)
        if is_object and not (name in LISTS or is_by_letter(value) or is_scored(value)):
            for key, part in value.items():
                yield from paths(f"{name}.{column_name(str(key))}", part)
        else:
            yield name

    found = (path for row in records for name in row.columns for path in paths(name, row[name]))
    names = dict.fromkeys(found)
    # An object that is null in some rows is still known by its parts.
    return [name for name in names if not any(other.startswith(f"{name}.") for other in names)]


def is_by_letter(value: Mapping[str, object]) -> bool:
    return len(value) > 1 and all(len(str(key)) == 1 or str(key).isdecimal() for key in value)


def is_scored(value: object) -> bool:
    """Whether it maps each candidate's text to 0 or 1, as in BIG-bench and TruthfulQA."""
    if not isinstance(value, Mapping) or len(value) < 2:
        return False
    return all(
        type(score) in (int, float) and score in (0, 1) for score in value.values()
    ) and not is_by_letter(value)


def scored_candidates(records: Sequence[Record], names: Sequence[str]) -> list[str]:
    """The columns that score their candidates, with one right answer in every row."""
    return [
        name
        for name in names
        if all(
            name in row and is_scored(row[name]) and sum(row[name].values()) == 1 for row in records
        )
    ]


def values_of(records: Sequence[Record], name: str) -> list[str]:
    return [str(record[name]).strip() for record in records if name in record]


def is_id(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def candidate_columns(names: Collection[str]) -> list[str]:
    """A column that lists the candidates, or the columns named like option1 or A, in order."""
    if len(lists := [name for name in names if name in LISTS]) == 1:
        return lists
    marks = {name: _CHOICE.fullmatch(name) for name in names if is_candidate_name(name, names)}
    order = {name: (len(match[2]), match[2]) for name, match in marks.items() if match}
    return sorted(order, key=order.__getitem__) if len(order) > 1 else []


def is_candidate_name(name: str, names: Collection[str]) -> bool:
    if not (match := _CHOICE.fullmatch(name)):
        return False
    prefix, mark = match.groups()
    if mark.isdecimal():
        return bool(prefix)
    # A late letter counts only after all before it, or `y` and `answers` would be candidates.
    earlier = string.ascii_lowercase[: string.ascii_lowercase.index(mark)]
    return mark <= "h" or all(prefix + letter in names for letter in earlier)


def numbered_families(names: Sequence[str]) -> list[list[str]]:
    """Columns whose names differ in a last number or letter alone, such as hypothesis1 and 2."""
    families: dict[str, list[str]] = {}
    for name in sorted(names, key=lambda name: (len(name), name)):
        if match := _NUMBERED.fullmatch(name):
            families.setdefault(match[1] or match[3], []).append(name)
    return [family for family in families.values() if len(family) > 1]


def holds_lists(records: Sequence[Record], name: str) -> bool:
    """Whether every row has several things there, which may be its candidates."""

    def several(value: object) -> bool:
        if isinstance(value, str):  # As a CSV file holds a list.
            return value.startswith(("['", '["', "[{", "{'", '{"'))
        return isinstance(value, list | dict) and len(value) > 1

    return all(name in record and several(record[name]) for record in records[:_SAMPLE])


def repeats(values: Sequence[str]) -> bool:
    return 1 < len(set(map(str.lower, values))) <= len(values) / 2


def may_be_text(values: Sequence[str]) -> bool:
    return sum(bool(_SPACED.search(value)) for value in values) > len(values) / 2


def is_prose(values: Sequence[str]) -> bool:
    """Whether most of those that are not empty have three words or more."""
    filled = [value for value in values if value not in ("", "None")][:_SAMPLE]
    return sum(bool(_SENTENCE.search(value[:200])) for value in filled) > len(filled) / 2
