"""Whether a text file of knowledge has a header, and what its columns are if it has none."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from pathlib import Path
from statistics import fmean

from harness import read_header, read_lines

from . import atomic
from .description import unsettled, warn
from .triples import is_known_relation

SELF_DESCRIBING = (".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")
TRIPLE = ("head", "relation", "tail")
ROLES = {
    **{"subject": "head", "predicate": "relation", "object": "tail"},
    **{"contents": "text", "sentence": "text"},
    **{role: role for role in (*TRIPLE, "key", "text")},
}
"""The part of an entry that a column of each name holds. A later name wins."""
NAMES = tuple(ROLES)

_LAYOUTS = {
    1: ("text",),
    2: ("key text", "text key", "id text", "text score"),
    3: (
        *("head relation tail", "relation head tail", "head tail relation"),
        *("key text score", "id key text", "id text key"),
    ),
    4: ("head relation tail score", "relation head tail score", "id head relation tail"),
}
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?")
_IDENTIFIER = re.compile(r"\S*([a-z][A-Z]|_)\S*")
_ID = re.compile(r"[A-Za-z]{0,8}[-_:]?\d+|/\S+|https?://\S+")
_SENTENCE = re.compile(r".* .*[.!?]\"?")
_YEAR = re.compile(r"(1\d|20)\d\d")
_NOT_PROSE = re.compile(r"\S\|\S|^\{\"")
_OTHER_NAMES = {
    "id",
    "source",
    "target",
    "term",
    "word",
    "name",
    "entity",
    "definition",
    "gloss",
    "fact",
    "description",
    "title",
    "type",
    "score",
}
_ROWS_SEEN = 1_000

Column = Sequence[str]


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def find_columns(path: Path, encoding: str | None) -> list[str]:
    """The columns of a file without a header, which is tab-separated. Empty if it has a header."""
    lines = [line for _, line in islice(read_lines(path, encoding=encoding), _ROWS_SEEN)]
    cells = read_header(path, {*NAMES, *atomic.WIDE_NAMES}, encoding=encoding)
    # A CSV file needs a header, or the commas in a sentence would pass for columns.
    if suffix_of(path) == ".csv" or _is_header(cells, lines):
        return []
    rows = [[cell.strip() for cell in line.split("\t")] for line in lines or [""]]
    is_sentences = not any("\t" in line.strip() for line in lines[:5])
    has_columns = any(re.match(r"[^\s\d]", cell) for cell in cells[1:])
    if is_sentences and len(lines) > 1 and (has_columns or _mostly(_NOT_PROSE.search, lines)):
        warn(f"{path} is read as a text per line. If it has columns, describe it in a TOML file.")
    if len(rows[0]) == 1 or (is_sentences and suffix_of(path) == ".txt"):
        return ["text"]

    if _is_unknown_header(rows):
        return []
    width = len(rows[0])
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    while len(columns) > 1 and not any(columns[-1]):  # As a tab at the end of each line leaves.
        columns.pop()
    if not (layout := _certain_layout(columns)):
        raise unsettled(
            path,
            f"{path} has no header, and its first row does not show what its columns are: "
            f"{' | '.join(cell[:40] for cell in rows[0])}",
            column_options(width),
        )
    if {cell.lower() for cell in rows[0]}.intersection(NAMES):
        warn(f"{path}, line 1 is read as a fact. A header reads: {', '.join(layout)}.")
    for doubt in _doubts(dict(zip(layout, columns, strict=True))):
        warn(f"{path} is read as {', '.join(layout)}, but {doubt}. A TOML file can set `columns`.")
    return layout + [""] * (width - len(layout))


def column_options(width: int) -> list[str]:
    """Lines of TOML for the usual orders of that many columns."""
    numbered = " ".join(f"column{number}" for number in range(1, width + 1))
    layouts = _LAYOUTS.get(width, [numbered])
    return [f"# columns = {json.dumps(names.split())}" for names in layouts]


def _is_header(cells: Sequence[str], lines: Sequence[str]) -> bool:
    names = [cell.strip('" ').lower() for cell in cells]
    roles = {ROLES[name] for name in names if name in ROLES}
    if (
        roles >= set(TRIPLE)
        or roles >= {"key", "text"}
        or len(atomic.WIDE_NAMES.intersection(names)) > 2
    ):
        return any(cells[0] in line for line in lines[:5])
    # One name alone may be a word of a fact, so the cells beside it must look like names too.
    if set(names) <= set(NAMES):
        return bool(names) and all(cell in lines[0] for cell in cells)
    are_names = all(re.fullmatch(r"(\S+( \S+)?(?<!\.))?", cell) for cell in cells)
    return (
        "text" in roles and are_names and any(all(c in line for c in cells) for line in lines[:5])
    )


def _is_unknown_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row names the columns, though not as we do."""
    first, *others = rows
    if not others or any(_words(cell) > 2 or cell.endswith(".") for cell in first):
        return False
    columns = zip(*(row for row in others if len(row) == len(first)), strict=True)
    above_sentences = len(others) > 2 and any(min(map(_words, column)) > 3 for column in columns)
    usual = sum(cell.lower() in _OTHER_NAMES for cell in first)
    return above_sentences or usual > 1 or (not first[0] and all(first[1:]))


def _doubts(columns: Mapping[str, Column]) -> Iterator[str]:
    keys = columns.get("key") or columns.get("head")
    if keys and _mostly(_ID.fullmatch, keys) and not _mostly(_YEAR.fullmatch, keys):
        yield "its first column looks like ids, which no text will match"
    if "tail" in columns and not _mostly(is_known_relation, columns["relation"]):
        relations, tails = (len(set(columns[name])) for name in ("relation", "tail"))
        if 2 * tails <= len(columns["tail"]) and tails < relations:
            yield "its last column repeats more than its relations do"


def _certain_layout(columns: Sequence[Column]) -> list[str] | None:
    match columns:
        case [_]:
            return ["text"]
        case [first, second] if _counts_up(first):
            return None if _mostly(_NUMBER.fullmatch, second) else ["id", "text"]
        case [first, second]:
            is_reversed = _mostly(_SENTENCE.fullmatch, first) and not _is_sentences(second)
            is_score = _mostly(_NUMBER.fullmatch, second) and fmean(map(_words, first)) > 2
            return None if is_reversed or is_score else ["key", "text"]
        case [first, second, third] if _is_triple(first, second, third):
            return list(TRIPLE)
    return None


def _is_triple(head: Column, relation: Column, tail: Column) -> bool:
    """Whether the middle column, and no other, looks like a column of relations."""
    if _mostly(is_known_relation, relation):
        return True
    if any(_mostly(is_known_relation, column) for column in (head, tail)):
        return False
    if _is_sentences(relation) or _mostly(_NUMBER.fullmatch, relation) or _counts_up(head):
        return False
    if _share_distinct(relation) <= 0.5:
        return True
    if _mostly(_IDENTIFIER.fullmatch, relation):
        return True
    # The middle column hardly repeats, so nothing else may suggest another order.
    is_score = _mostly(re.compile(r"[01]?[.,]\d+").fullmatch, tail)
    is_named = any(_mostly(_IDENTIFIER.fullmatch, column) for column in (head, tail))
    repeats = len(head) >= 8 and min(map(_share_distinct, (head, tail))) <= 0.25
    return not (is_score or is_named or repeats)


def _mostly(test: Callable[[str], object], column: Column) -> bool:
    return sum(bool(test(cell)) for cell in column) > len(column) / 2


def _is_sentences(column: Column) -> bool:
    return _mostly(_SENTENCE.fullmatch, column) or fmean(map(_words, column)) > 5


def _words(cell: str) -> int:
    return len(cell.split())


def _counts_up(column: Column) -> bool:
    if len(column) < 2 or not all(cell.isdecimal() for cell in column):
        return False
    return int(column[0]) < 2 and all(int(b) == int(a) + 1 for a, b in pairwise(column))


def _share_distinct(column: Column) -> float:
    return len(set(column)) / len(column)
