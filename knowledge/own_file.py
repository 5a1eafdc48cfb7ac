"""A user's own triples, keyed texts or bare sentences."""

import re
import sys
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from harness import (
    Data,
    Dropped,
    Entry,
    Generated,
    KnowledgeSource,
    Record,
    read_lines,
    read_table,
)

from . import atomic, conceptnet

_SYNONYMS = {"subject": "head", "predicate": "relation", "object": "tail", "sentence": "text"}
_COLUMNS = (*_SYNONYMS, "head", "relation", "tail", "key", "text")
_SELF_DESCRIBING = (".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")
_SEPARATED = re.compile(r"[,;][^\s\d]")
_BY_WIDTH = {1: ("text",), 2: ("key", "text"), 3: ("head", "relation", "tail")}


def source_for(path: Path) -> KnowledgeSource | None:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in (".txt", ".tsv", ".csv", *_SELF_DESCRIBING):
        return None
    data = Data(origins=(Generated(partial(_read, path, suffix)),))
    return KnowledgeSource(title=path.name, data=data)


def _read(path: Path, suffix: str) -> Iterator[Entry | Dropped]:
    if suffix in _SELF_DESCRIBING:
        return _with_header(path)
    head = dict(islice(read_lines(path), 5)) or {1: ""}
    number, first = next(iter(head.items()))
    fields = first.split("\t")
    if conceptnet.is_assertion(first) or (len(fields) == 4 and fields[0] in conceptnet.PHRASES):
        return conceptnet.read_conceptnet(path)
    # A CSV file needs a header, or the commas in a sentence would pass for columns.
    if suffix == ".csv" or _is_header(first) or any(_is_header(line, 2) for line in head.values()):
        return _with_header(path)
    is_sentences = not any("\t" in line.strip() for line in head.values())
    if is_sentences and len(head) > 1 and all(_SEPARATED.search(line) for line in head.values()):
        _warn(f"{path} is read as a text per line. If it has columns, give it a header.")
    if suffix == ".txt" and (is_sentences or len(fields) == 1):
        return map(_entry, _sentences(path))
    columns = _BY_WIDTH.get(len(fields), _BY_WIDTH[3])
    if {field.strip().lower() for field in fields} & set(_COLUMNS):
        _warn(f"{path}, line {number} is read as a fact. A header reads: {', '.join(columns)}.")
    return map(_entry, read_table(path, columns=columns))


def _with_header(path: Path) -> Iterator[Entry | Dropped]:
    records = read_table(path, _COLUMNS)
    names = {_SYNONYMS.get(name, name): name for record in records[:1] for name in record.columns}
    others = [names[name] for name in names if name not in ("", "id", "text")]
    if others and "text" in names and "key" not in names and "tail" not in names:
        _warn(f"{path}: {', '.join(others)} is not read. Call a column `key` to match on it.")
    return map(_entry, records)


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _is_header(line: str, least: int = 1) -> bool:
    cells = [cell.strip('" ').lower() for cell in re.split("\t" if "\t" in line else "[,;]", line)]
    names = {_SYNONYMS.get(name, name) for name in cells}
    fitting = [columns for columns in _BY_WIDTH.values() if len(columns) >= least]
    if least == 1 and names <= set(_COLUMNS):
        return True
    return any(set(columns) <= names and ("\t" in line or len(columns) > 1) for columns in fitting)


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
