"""Reads triples and their relations' wordings: T-REx and ParaRel, or a user's own files."""

import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from harness import Data, DataFile, Files, HarnessError, Loader, Record, read_jsonl

CANDIDATES = 4
_PARAREL = "https://github.com/yanaiela/pararel"
_TRIPLE, _WORDING = ("head", "relation", "tail"), ("relation", "wording")


class Fact(NamedTuple):
    subject: str
    relation: str
    object: str


class Wording(NamedTuple):
    relation: str
    pattern: str
    """A sentence with `[X]` for the subject and `[Y]` for the object."""
    family: str
    """Wordings of one family, such as "was born in" and "is a ...-born person", stay together."""


Wordings = Mapping[str, Sequence[Wording]]


def _read_trex(*paths: Path) -> Iterator[Fact]:
    for path in paths:
        for record in read_jsonl(path):
            yield Fact(record.text("sub_label"), path.name.split(".")[0], record.text("obj_label"))


def _read_pararel(*paths: Path) -> Iterator[Wording]:
    for path in paths:
        for record in read_jsonl(path):
            pattern = _pattern(record, "pattern").replace(" .", ".")
            yield Wording(path.name.split(".")[0], pattern, record.text("lemma"))


_TREX = Data(
    folders=("trex", "trex_lms_vocab"),
    origins=tuple(Files((f"P*.jsonl{gzip}",), _read_trex) for gzip in ("", ".gz")),
    homepage=f"{_PARAREL}/tree/main/data/trex_lms_vocab",
)
_WORDINGS = Data(
    folders=("pararel", "graphs_json"),
    origins=(Files(("P*.jsonl",), _read_pararel),),
    homepage=f"{_PARAREL}/tree/main/data/pattern_data/graphs_json",
)


def read_public(load: Loader) -> tuple[list[Fact], Wordings]:
    """The facts that have one object, which the subject's name does not give away."""
    listed = load("ParaRel", _WORDINGS)
    shared = _shared(listed)
    wordings = _by_relation(each for each in listed if plain(each.pattern) not in shared)
    facts = list(dict.fromkeys(load("T-REx", _TREX)))
    objects = defaultdict[tuple[str, str], set[str]](set)
    for fact in facts:
        objects[fact.subject.casefold(), fact.relation].add(fact.object)
    facts = [
        fact
        for fact in facts
        if len(objects[fact.subject.casefold(), fact.relation]) == 1
        and fact.object.casefold() not in fact.subject.casefold()
    ]
    faults = _faults(facts, wordings)
    return [fact for fact in facts if fact.relation not in faults], wordings


def read_own(triples: Path, wordings_file: Path) -> tuple[list[Fact], Wordings]:
    patterns = [
        (_text(record, "relation"), _pattern(record, "wording"))
        for record in _rows(wordings_file, _WORDING, _order_of_wordings)
    ]
    worded = {_folded(relation) for relation, _ in patterns}

    def order(columns: list[list[str]]) -> Sequence[str] | None:
        """Without a header, the wordings show which column holds the relations."""
        shares = [sum(_folded(cell) in worded for cell in column) for column in columns]
        return _TRIPLE if len(shares) == 3 and shares[1] > max(shares[::2]) else None

    rows = [Fact(*(_text(r, part) for part in _TRIPLE)) for r in _rows(triples, _TRIPLE, order)]
    # A relation is spelt as most of its triples spell it.
    spellings = Counter(fact.relation for fact in rows).most_common()
    names = {_folded(relation): relation for relation, _ in reversed(spellings)}
    facts = list(dict.fromkeys(f._replace(relation=names[_folded(f.relation)]) for f in rows))
    if unused := sorted(worded - names.keys()):
        message = f"no triple has the relation {unused[0]!r}, so its wordings are not used"
        print(f"warning: {wordings_file}: {message}.", file=sys.stderr)
    listed = [Wording(names.get(_folded(r), _folded(r)), text, text) for r, text in patterns]
    for pattern in _shared(listed).values():
        raise HarnessError(
            f"{wordings_file} gives {pattern!r} to several relations, so its question could have "
            "several right answers. Give each relation wordings of its own."
        )
    wordings = _by_relation(listed)
    if faults := _faults(facts, wordings):
        relation, fault = next(iter(faults.items()))
        more = f" {len(faults) - 1} more relations have such a fault." if len(faults) > 1 else ""
        raise HarnessError(
            f"The relation {relation!r} of {triples} {fault.format(wordings_file)}. Add what it "
            f"lacks, or take its triples out.{more}"
        )
    return facts, wordings


def _rows(
    path: Path, form: Sequence[str], order: Callable[[list[list[str]]], Sequence[str] | None]
) -> Iterator[Record]:
    for file in DataFile.find(path):
        yield from file.parts(file.records(form), [form], order)


def _order_of_wordings(columns: list[list[str]]) -> Sequence[str] | None:
    order = ["wording" if "[X]" in column[0] else "relation" for column in columns]
    return order if sorted(order) == sorted(_WORDING) else None


def _folded(relation: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", relation).casefold().split()).rstrip(".")


def _shared(wordings: Iterable[Wording]) -> dict[str, str]:
    """The patterns that several relations have, by their plain form."""
    first: dict[str, str] = {}
    return {
        plain(each.pattern): each.pattern
        for each in wordings
        if first.setdefault(plain(each.pattern), each.relation) != each.relation
    }


def _faults(facts: Iterable[Fact], wordings: Wordings) -> dict[str, str]:
    """Why no question can be made for a relation. `{}` stands for the file of wordings."""
    objects = defaultdict[str, set[str]](set)
    for fact in facts:
        objects[fact.relation].add(fact.object.casefold())
    faults = {}
    for relation, seen in objects.items():
        if (count := len({each.family for each in wordings.get(relation, ())})) < 2:
            faults[relation] = (
                f"has {count} of the 2 wordings that it needs in {{}}, to learn from and to test"
            )
        elif len(seen) < CANDIDATES:
            faults[relation] = (
                f"has {len(seen)} different objects, and a question needs {CANDIDATES} candidates"
            )
    return faults


def plain(pattern: str) -> str:
    """Wordings that differ only in case, spaces or punctuation are the same wording."""
    return "".join(filter(str.isalnum, pattern.casefold()))


def _by_relation(wordings: Iterable[Wording]) -> Wordings:
    grouped = defaultdict[str, dict[str, Wording]](dict)
    for wording in wordings:
        grouped[wording.relation].setdefault(plain(wording.pattern), wording)
    return {relation: list(distinct.values()) for relation, distinct in grouped.items()}


def _text(record: Record, column: str) -> str:
    if record[column] is None or not (text := record.text(column)):
        name = {"head": "subject", "tail": "object"}.get(column, column)
        raise record.error(f"its {name} is empty")
    # Or one subject, spelt two ways, could be both trained on and scored.
    return " ".join(unicodedata.normalize("NFC", text).split())


def _pattern(record: Record, column: str) -> str:
    pattern = _text(record, column)
    if (pattern.count("[X]"), pattern.count("[Y]")) != (1, 1):
        raise record.error("a wording needs [X] for the subject and [Y] for the object, once each")
    return pattern
