"""A user's own triples, keyed texts or bare sentences."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness import (
    Data,
    Dropped,
    Entry,
    Generated,
    KnowledgeSource,
    Record,
    read_csv,
    read_jsonl,
    read_lines,
    read_tsv,
)

from . import atomic, conceptnet

_SYNONYMS = {"subject": "head", "predicate": "relation", "object": "tail", "sentence": "text"}
_COLUMNS = (*_SYNONYMS, "head", "relation", "tail", "key", "text")
_SPREADSHEET_QUOTES = re.compile(r'".*"".*"')
_BY_WIDTH = {1: ("text",), 2: ("key", "text"), 3: ("head", "relation", "tail")}


def source_for(path: Path) -> KnowledgeSource | None:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in (".txt", ".tsv", ".csv", ".jsonl"):
        return None
    data = Data(origins=(Generated(partial(_read, path, suffix)),))
    return KnowledgeSource(title=path.name, data=data)


def _read(path: Path, suffix: str) -> Iterator[Entry | Dropped]:
    _, first = next(read_lines(path), (0, ""))
    fields = first.split("\t")
    if conceptnet.is_assertion(first) or (len(fields) == 4 and fields[0] in conceptnet.PHRASES):
        return conceptnet.read_conceptnet(path)
    return map(_entry, _records(path, suffix, fields))


def _records(path: Path, suffix: str, first: list[str]) -> Iterator[Record]:
    if suffix == ".jsonl":
        return read_jsonl(path)
    if suffix == ".csv":
        # A header is required, or the commas in a sentence would pass for columns.
        return read_csv(path)
    if _is_header(first):
        return _unquoted(read_tsv(path))
    if _is_header([name.strip('" ') for name in re.split("[,;\t]", "\t".join(first))]):
        raise Record({}, path, 1).error("this header is not unquoted and tab-separated; use a .csv")
    if suffix == ".txt" and len(first) == 1:
        return _sentences(path)
    return _unquoted(read_tsv(path, _BY_WIDTH.get(len(first), _BY_WIDTH[3])))


def _is_header(values: list[str]) -> bool:
    names = {_SYNONYMS.get(name, name) for name in (value.strip().lower() for value in values)}
    return names <= set(_COLUMNS) or any(set(columns) <= names for columns in _BY_WIDTH.values())


def _unquoted(records: Iterator[Record]) -> Iterator[Record]:
    for record in records:
        if any(_SPREADSHEET_QUOTES.fullmatch(record.text(n)) for n in _COLUMNS if n in record):
            raise record.error("a spreadsheet has doubled its quotes; save it as .csv")
        yield record


def _sentences(path: Path) -> Iterator[Record]:
    for number, line in read_lines(path):
        record = Record({"text": line}, path, number)
        if "\t" in line.strip():
            raise record.error("it has tabs, and the first line has none")
        yield record


def _entry(record: Record) -> Entry | Dropped:
    values = {_SYNONYMS.get(name, name): record.text(name) for name in _COLUMNS if name in record}
    if {"head", "relation", "tail"} <= values.keys():
        if not (values["head"] and values["relation"]):
            raise record.error("a triple needs a head and a relation")
        return _triple(values["head"], values["relation"], values["tail"])
    if "text" not in values:
        raise record.error("expected the columns head, relation and tail; or text, with any key")
    return Entry(values["text"], values.get("key", "")) if values["text"] else Dropped("empty text")


def _triple(head: str, relation: str, tail: str) -> Entry | Dropped:
    if relation in atomic.TEMPLATES:
        # Not marked as an event, since in a user's file every key counts.
        entry = atomic.describe(head, relation, tail)
        return entry._replace(event=False) if isinstance(entry, Entry) else entry
    if relation in conceptnet.PHRASES:
        return conceptnet.describe(head, relation, tail)
    if not tail:
        return Dropped("empty tail")
    if " " not in relation:
        relation = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", relation).lower()
    return Entry(f"{head} {relation} {tail.rstrip('.')}.", head)
