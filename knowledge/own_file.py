"""A user's own knowledge file: triples, keyed texts or bare sentences."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, pairwise
from pathlib import Path

from harness import Data, DataFile, Dropped, Entry, Generated, KnowledgeSource, Record

from . import atomic, conceptnet
from .triples import describe_triple, is_known_relation

_TEXT_FILES = (".txt", ".tsv", ".csv")
_TO_LEARN = {"continue": {"epochs": 5, "learning_rate": 1e-4, "batch_size": 16, "until": 0.25}}
"""One pass at a low rate suits a large general corpus, and would leave a user's facts unlearnt."""
_SUFFIXES = (*_TEXT_FILES, ".toml", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx", ".nt")
_TRIPLE = ("head", "relation", "tail")
_FORMS = (_TRIPLE, ("key", "text"), ("text",))
_ROLES = {*_TRIPLE, "subject", "predicate", "object", "key", "text", "sentence", "contents"}
_NAMES = {*_ROLES, "id", "_id", "title", "term", "word", "entity", "name", "definition", "gloss"}
_NAMES |= {"description", "fact", "source", "target", "type", "score", "question", "answer"}
_NAMES |= {"s", "p", "o", "h", "r", "t"}
"""A first row with two of these is a header, though it may not say how to read the file."""

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?")
_FRACTION = re.compile(r"[01]?[.,]\d+")
_IDENTIFIER = re.compile(r"[a-z]+([A-Z_][a-z]+)+")
_ID = re.compile(r"(?!(1\d|20)\d\d$)([A-Za-z]{0,8}[-_:]?\d+|/\S+|https?://\S+)")
_SENTENCE = re.compile(r'.*[.!?。।؟\N{FULLWIDTH EXCLAMATION MARK}\N{FULLWIDTH QUESTION MARK}]"?')
_JSON = re.compile(r'\s*(\{\s*"|\[\s*([{"]|$))')
_FEW = 8
"""In fewer rows, the relations need not repeat more than the other columns do."""

Column = Sequence[str]


def source_for(path: Path) -> KnowledgeSource | None:
    if not path.name.lower().removesuffix(".gz").endswith(_SUFFIXES):
        return None
    data = Data[Entry](origins=(Generated(partial(_read, path)),))
    return KnowledgeSource(title=path.name, data=data, options=_TO_LEARN)


def _read(path: Path) -> Iterator[Entry | Dropped]:
    for file in DataFile.find(path):
        yield from _read_file(file)


def _read_file(file: DataFile) -> Iterable[Entry | Dropped]:
    if file.suffix == ".txt" and file.settings.columns == ["text"]:
        return (Entry(line.strip()) for _, line in file.lines())
    if file.suffix in _TEXT_FILES and not file.settings.has_layout:
        head = [line for _, line in islice(file.lines(), 100)]
        if head and conceptnet.is_official(head[0]):
            return conceptnet.read_rows(file.path, file.lines())
        if file.suffix != ".csv" and _has_a_text_per_line(file, head):
            return _sentences(file)
    records = file.records({*_ROLES, "event"})
    if not file.settings.roles and records and atomic.is_wide(records[0]):
        return (entry for record in records for entry in atomic.read_wide(record))
    # A CSV file needs a header, or the commas in a sentence would pass for columns.
    order = _order if file.suffix in (".txt", ".tsv") else lambda columns: None
    return map(_entry, file.parts(records, _FORMS, order))


def _has_a_text_per_line(file: DataFile, head: Sequence[str]) -> bool:
    for line in head[:5]:
        cells = {cell.strip('" ') for cell in re.split("[,;]", line.strip().lower())} - {""}
        is_header = cells & _ROLES and cells <= _NAMES and (len(cells) > 1 or line == head[0])
        if is_header or "\t" in line.strip() or _JSON.match(head[0]):
            return False
    for mark, pattern in {";": r";(?! )", ",": r",(?![ \d])", "|": r"\|"}.items():
        counts = Counter(len(re.findall(pattern, line)) for line in head)
        if any(count and lines > max(1, 0.75 * len(head)) for count, lines in counts.items()):
            cause = (
                f"{file.path} could have a text per line, or columns with {mark!r} between them."
            )
            file.ask(cause, columns=["text"], separator=mark)
    if sum(map(_runs_on, head, head[1:])) > max(1, 0.2 * len(head)):
        file.ask(
            f"{file.path} seems to be wrapped prose, and not a text per line. To read it as a "
            "document, put it in a folder and give that. Otherwise:",
            columns=["text"],
        )
    return True


def _runs_on(line: str, following: str) -> bool:
    """Whether a sentence begins within the line, and goes on in the next."""
    return bool(re.search(r"[.!?] [A-Z][^.!?]*$", line.strip())) and following.strip()[0].islower()


def _sentences(file: DataFile) -> Iterator[Entry]:
    for number, line in file.lines():
        if "\t" in line.strip():
            file.ask(f"{file.path}, line {number} has a tab, unlike the first.", columns=["text"])
        yield Entry(line.strip())


def _entry(row: Record) -> Entry | Dropped:
    if "text" in row:
        key = row["key"] if "key" in row else ""  # noqa: SIM401
        return Entry(row["text"], key) if row["text"] else Dropped("empty text")
    if not (row["head"] and row["relation"]):
        raise row.error("a triple needs a head and a relation")
    return describe_triple(row["head"], row["relation"], row["tail"])


def _order(columns: Sequence[Column]) -> Sequence[str] | None:
    """The usual roles of a file without a header, unless its values speak against them."""
    is_header = sum(column[0].lower() in _NAMES for column in columns) > 1 or any(
        not _SENTENCE.fullmatch(first) and len(rest) > 2 and all(map(_SENTENCE.fullmatch, rest))
        for first, *rest in columns
    )
    match columns:
        case _ if is_header:
            return None
        case [_]:
            return ("text",)
        case [first, second] if not _mostly(_NUMBER.fullmatch, second):
            if _counts_up(first):
                return ("", "text")
            is_reversed = sum(map(len, first)) > 2 * sum(map(len, second)) or (
                _mostly(_SENTENCE.fullmatch, first) and not _mostly(_SENTENCE.fullmatch, second)
            )
            return None if is_reversed or _mostly(_ID.fullmatch, first) else ("key", "text")
        case [head, relation, tail] if _is_relation(relation, head, tail):
            return _TRIPLE
    return None


def _is_relation(middle: Column, first: Column, last: Column) -> bool:
    """Whether the middle column has known relations, repeats most, or alone is spelt like one."""
    if any(_mostly(is_known_relation, column) for column in (first, middle, last)):
        return _mostly(is_known_relation, middle)
    is_other = _mostly(_SENTENCE.fullmatch, middle) or _mostly(_NUMBER.fullmatch, middle)
    is_passage = _mostly(_ID.fullmatch, first) and _mostly(_SENTENCE.fullmatch, last)
    once = [relation for relation, count in Counter(middle).items() if count == 1]
    is_header = once == [middle[0]] and len(middle) > _FEW
    if is_other or is_passage or is_header or _counts_up(first):
        return False
    relations, others = len(set(middle)), min(len(set(first)), len(set(last)))
    if relations < others:
        return True
    for is_spelt_so in (_IDENTIFIER.fullmatch, str.islower):
        if sum(_mostly(is_spelt_so, column) for column in (first, middle, last)) == 1:
            return _mostly(is_spelt_so, middle)
    return relations == others and len(middle) < _FEW and not _mostly(_FRACTION.fullmatch, last)


def _mostly(test: Callable[[str], object], column: Column) -> bool:
    return sum(bool(test(cell)) for cell in column) > len(column) / 2


def _counts_up(column: Column) -> bool:
    if len(column) < 2 or not all(cell.isdecimal() and len(cell) < 19 for cell in column):
        return False
    return int(column[0]) < 2 and all(int(b) == int(a) + 1 for a, b in pairwise(column))
