"""Reads an N-Triples file as a table of names."""

import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote

from .._contracts.errors import warn
from .._contracts.records import Record
from .text import read_lines


def read_ntriples(path: Path, encoding: str | None) -> list[Record]:
    """A node is called by its rdfs:label, in English if it has that, or else by its IRI's end."""
    from rdflib import RDFS, BNode, Literal
    from rdflib.exceptions import ParserError
    from rdflib.plugins.parsers.ntriples import W3CNTriplesParser

    triples: list[tuple[int, Any]] = []
    sink: Any = SimpleNamespace(triple=lambda *nodes: triples.append((number, nodes)))
    parser = W3CNTriplesParser(sink)
    for number, line in read_lines(path, encoding=encoding):
        try:
            parser.line = line.strip()
            parser.parseline()
        except (ParserError, ValueError) as error:
            raise Record({}, path, number).error("this is not a triple of N-Triples") from error
    labels: dict[object, str] = {}
    for _, (node, predicate, label) in triples:
        is_english = (getattr(label, "language", None) or "").startswith("en")
        if predicate == RDFS.label and (is_english or node not in labels):
            labels[node] = str(label)

    def name(node: object, space: str = " ") -> str:
        if node in labels or isinstance(node, Literal):
            return labels.get(node, str(node))
        return unquote(re.split("[/#]", str(node).rstrip("/#"))[-1]).replace("_", space)

    facts = [(number, nodes) for number, nodes in triples if nodes[1] != RDFS.label]
    records = [
        Record({"subject": name(s), "predicate": name(p, "_"), "object": name(o)}, path, number)
        for number, (s, p, o) in facts
        if not any(isinstance(node, BNode) and node not in labels for node in (s, o))
    ]
    if blank := len(facts) - len(records):
        warn(f"{path}: left out {blank:,} triples with a blank node that has no label.")
    return records
