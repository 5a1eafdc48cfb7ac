"""Readers of the Winograd-style data sets. Each gives a text, a pronoun's place, and candidates."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from harness import Dropped, Example, Record, read_jsonl, read_lines, read_tsv, read_xml

_PRONOUNS = {"male": "he|him|his", "female": "she|her", "neutral": "they|them|their"}
_ARTICLE = re.compile(r"(?:The|An?|His|Her|Their|My|Your|Our|Its) ")


def _schema(
    before: str, after: str, candidates: Sequence[str], label: int, pronoun: str
) -> Example:
    # In the pronoun's letter case, or a cased model could tell the candidates apart by theirs.
    if pronoun[0].isupper() and not pronoun.isupper():
        candidates = [choice[:1].upper() + choice[1:] for choice in candidates]
    else:
        candidates = [c[0].lower() + c[1:] if _ARTICLE.match(c) else c for c in candidates]
    blank = (len(before), len(before) + len(pronoun))
    return Example(before + pronoun + after, label=label, choices=tuple(candidates), blank=blank)


def _at_first(
    record: Record, text: str, pronoun: str, choices: Sequence[str], label: int
) -> Example:
    """`pronoun` is a pattern. It must be a whole word, or "he" would be found in "The"."""
    match = re.search(rf"\b(?:{pronoun})\b", text) or re.search(rf"(?i)\b(?:{pronoun})\b", text)
    if not (match and match[0]):
        raise record.error(f"the sentence lacks its pronoun ({pronoun})")
    return _schema(text[: match.start()], text[match.end() :], choices, label, match[0])


def _twins(examples: Iterable[Example]) -> Iterator[Example]:
    """Neighbours with the same candidates are variants of one schema."""
    runs = groupby(examples, key=lambda example: sorted(map(str.lower, example.choices)))
    for number, (_, run) in enumerate(runs):
        yield from (replace(example, cluster=str(number)) for example in run)


def _around(before: str, after: str) -> tuple[str, str]:
    """The text on both sides of a pronoun, with single spaces where prose has them."""
    before, after = " ".join(before.split()), " ".join(after.split())
    before += " " if before and before[-1] not in "([" else ""
    return before, after if not after or after[0] in ".,;:!?')" else f" {after}"


def read_collection(path: Path, count: int | None = None) -> Iterator[Example | Dropped]:
    """The XML of the Winograd Schema Challenge, which PDP shares."""
    schemas, examples = read_xml(path).findall("schema"), []
    for number, schema in enumerate(schemas[:count], start=1):
        answer = (schema.findtext("correctAnswer") or "").strip(". \n")
        record = Record({"correctAnswer": answer}, path, number, "schema")
        choices = [" ".join((each.text or "").split()) for each in schema.findall("answers/answer")]
        label = record.index("correctAnswer", "ABCDEFGH"[: len(choices)])
        before, pronoun, after = (
            schema.findtext(f"text/{tag}", "") for tag in ("txt1", "pron", "txt2")
        )
        if not pronoun.strip():
            raise record.error("it has no pronoun")
        examples.append(_schema(*_around(before, after), choices, label, pronoun.strip()))
    yield from _twins(examples)
    yield from [Dropped(f"after the first {count}")] * (len(schemas) - len(examples))


def read_hub_wsc(records: Iterable[Record]) -> Iterator[Example]:
    def example(record: Record) -> Example:
        text, pronoun, choices = record["text"], record.text("pronoun"), record.texts("options")
        start = int(record.number("pronoun_loc", 0))
        if not (pronoun and isinstance(text, str)) or text[start : start + len(pronoun)] != pronoun:
            raise record.error(f"{pronoun!r} is not at character {start}")
        before, after = text[:start], text[start + len(pronoun) :]
        return _schema(before, after, choices, record.choice("label", len(choices)), pronoun)

    return _twins(map(example, records))


def read_wscr(path: Path) -> Iterator[Example]:
    """Four lines each: the sentence, the pronoun, the candidates and the answer."""
    lines, examples = list(read_lines(path)), []
    for start in range(0, len(lines), 4):
        block = lines[start : start + 4]
        names = ("sentence", "pronoun", "candidates", "answer")
        values = {name: line for name, (_, line) in zip(names, block, strict=False)}
        record = Record(values, path, block[0][0])
        choices = [choice.strip() for choice in record.text("candidates").split(",")]
        examples.append(_wscr(record, choices, record.index("answer", choices)))
    return _twins(examples)


def read_hub_wscr(records: Iterable[Record]) -> Iterator[Example]:
    return _twins(_wscr(r, r.texts("candidates"), r.choice("label", 2)) for r in records)


def _wscr(record: Record, choices: Sequence[str], label: int) -> Example:
    return _at_first(
        record, record.text("sentence"), re.escape(record.text("pronoun")), choices, label
    )


def read_winogender(path: Path) -> Iterator[Example]:
    for record in read_tsv(path):
        columns = ("occupation", "participant", "label", "gender")
        values = dict(zip(columns, record.text("sentid").split("."), strict=False))
        yield _winogender(record.with_values(values | {"sentence": record["sentence"]}))


def read_hub_winogender(records: Iterable[Record]) -> Iterator[Example]:
    return map(_winogender, records)


def _winogender(record: Record) -> Example:
    gender = list(_PRONOUNS)[record.index("gender", list(_PRONOUNS))]
    people = [record.text("occupation"), record.text("participant")]
    choices = [person if person == "someone" else f"the {person}" for person in people]
    label = record.choice("label", 2)
    example = _at_first(record, record.text("sentence"), _PRONOUNS[gender], choices, label)
    return replace(example, group=gender, cluster=people[0])


def read_winogrande(path: Path) -> Iterator[Example]:
    return read_hub_winogrande(read_jsonl(path))


def read_hub_winogrande(records: Iterable[Record]) -> Iterator[Example]:
    def example(record: Record) -> Example:
        text = record.text("sentence")
        if text.count("_") != 1:
            raise record.error("the sentence should have one _")
        return Example(
            text,
            label=record.index("answer", ("1", "2")),
            choices=(record.text("option1"), record.text("option2")),
            blank=(text.index("_"), text.index("_") + 1),
        )

    return _twins(map(example, records))
