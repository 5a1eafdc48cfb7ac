"""A user's own knowledge file: triples, keyed texts or bare sentences."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from harness import Data, Dropped, Entry, Generated, KnowledgeSource, Record, read_lines, read_table

from . import atomic, conceptnet
from .description import Description, read_description, unsettled, warn
from .headers import NAMES, ROLES, SELF_DESCRIBING, TRIPLE, column_options, find_columns, suffix_of
from .triples import describe_triple

_SUFFIXES = (".txt", ".tsv", ".csv", ".toml", *SELF_DESCRIBING)


def source_for(path: Path) -> KnowledgeSource | None:
    if suffix_of(path) not in _SUFFIXES:
        return None
    return KnowledgeSource(title=path.name, data=Data(origins=(Generated(partial(_read, path)),)))


def _read(path: Path) -> Iterator[Entry | Dropped]:
    if suffix_of(path) != ".toml":
        yield from _read_file(path, Description(file=path.name))
        return
    description = read_description(path)
    for file in description.paths(path):
        yield from _read_file(file, description)


def _read_file(path: Path, description: Description) -> Iterable[Entry | Dropped]:
    columns, named = [name.strip().lower() for name in description.columns], description.roles
    is_text = suffix_of(path) not in SELF_DESCRIBING
    if is_text and not (columns or named or description.separator):
        _, first = next(read_lines(path, encoding=description.encoding), (1, ""))
        if conceptnet.is_official(first):
            return conceptnet.read_conceptnet(path)
        columns = find_columns(path, description.encoding)
    if is_text and columns == ["text"] and suffix_of(path) == ".txt":
        return _sentences(path, description)
    records = read_table(
        path,
        {*NAMES, *named.values(), *atomic.WIDE_NAMES},
        columns or None,
        encoding=description.encoding,
        separator=description.separator,
    )
    if not named and records and atomic.is_wide(records[0]):
        return (entry for record in records for entry in atomic.read_wide(record))
    if not columns and not named and records:
        _warn_of_unread_columns(path, records[0])
    return (_entry(path, record, _roles(record) | named) for record in records)


def _sentences(path: Path, description: Description) -> Iterator[Entry]:
    for number, line in read_lines(path, encoding=description.encoding):
        if "\t" in line.strip() and not description.columns:
            raise Record({}, path, number).error("it has tabs, and the first line has none")
        yield Entry(line.strip())


def _roles(record: Record) -> dict[str, str]:
    """The column that holds each part of an entry, as far as the names say."""
    return {role: name for name, role in ROLES.items() if name in record}


def _entry(path: Path, record: Record, roles: Mapping[str, str]) -> Entry | Dropped:
    values = {
        role: "" if record[column] is None else record.text(column)
        for role, column in roles.items()
    }
    if set(TRIPLE) <= values.keys():
        if not (values["head"] and values["relation"]):
            raise record.error("a triple needs a head and a relation")
        return describe_triple(values["head"], values["relation"], values["tail"])
    if "text" not in values:
        cause = "expected the columns head, relation and tail; or text, with any key"
        raise unsettled(path, str(record.error(cause)), _alternatives(path, record.columns))
    return Entry(values["text"], values.get("key", "")) if values["text"] else Dropped("empty text")


def _alternatives(path: Path, columns: Sequence[str]) -> Iterator[str]:
    for role in ("text", "key", *TRIPLE):
        yield from (
            f"# {role} = {json.dumps(name, ensure_ascii=False)}" for name in columns[:8] if name
        )
    if suffix_of(path) not in SELF_DESCRIBING or columns[:1] == ["1"]:
        yield from (f"{line}  # if there is no header" for line in column_options(len(columns)))


def _warn_of_unread_columns(path: Path, first: Record) -> None:
    roles = _roles(first)
    is_triple = set(TRIPLE) <= roles.keys()
    read = [roles[role] for role in (TRIPLE if is_triple else ("text", "key")) if role in roles]
    unread = [name for name in first.columns if name not in (*read, "", "id", "_id")]
    if is_triple or "key" in roles:  # Then only prose is worth a word.
        unread = [name for name in unread if len(str(first[name]).split()) > 2]
    if unread and (is_triple or "text" in roles):
        warn(
            f"{path}: {', '.join(unread)} is not read. To use it as the `key` or the `text`, "
            "describe the file in a TOML file."
        )
