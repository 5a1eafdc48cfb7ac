"""Readers of the formats that a library parses: Parquet, xlsx, N-Triples, XML, TOML and tar."""

from __future__ import annotations

import json
import re
import tarfile
import tomllib
import warnings
import zlib
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from .._contracts.data import Record
from .._contracts.errors import HarnessError, summarise, unreadable, warn
from . import limits
from .advice import UnsettledError
from .text import HEAD, Rows, all_lines, as_record, column_name, read_lines

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element


def read_parquet(*paths: Path) -> Iterator[Record]:
    import pyarrow

    for path in paths:
        try:
            rows = _parquet_rows(path)
        except (OSError, ValueError, OverflowError, pyarrow.ArrowException) as error:
            raise unreadable(path, error) from error
        for number, row in enumerate(rows, start=1):
            yield as_record(row, path, number, "row")


def _parquet_rows(path: Path) -> list[dict[str, Any]]:
    """Class labels come by name, since the Hub numbers the same class differently per data set."""
    import pyarrow.parquet

    with limits.open_unpacked(path) as file:
        about = pyarrow.parquet.read_metadata(file)
        stated = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        # A run of one value is stated as a few bytes, however long it is, but takes 8 for each.
        least = about.num_rows * about.num_columns * 8
        if max(stated, least) > limits.most_unpacked(path):
            raise limits.too_large(path)
        table = pyarrow.parquet.read_table(file)
    rows: list[dict[str, Any]] = table.to_pylist()
    metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    for column, feature in metadata.get("info", {}).get("features", {}).items():
        is_class = isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        if is_class and column in table.column_names:
            names = dict(enumerate(feature["names"]))
            for row in rows:
                row[column] = names.get(row[column], row[column])
    return rows


def read_sheet(path: Path, known: Collection[str]) -> Rows:
    """The rows that are not empty, with their numbers. A formula gives its stored value."""
    from openpyxl import load_workbook

    try:
        with limits.open_unpacked(path) as file, warnings.catch_warnings(action="ignore"):
            limits.check_zip(path, file)
            book = load_workbook(file, read_only=True, data_only=True)
            sheets = {sheet.title: rows for sheet in book.worksheets if (rows := _cells(sheet))}
    except HarnessError:
        raise
    except Exception as error:  # A damaged workbook raises a dozen unrelated types.
        raise unreadable(path, error) from error
    titles = list(sheets)
    if len(sheets) > 1:
        tops = {t: [cell for _, row in sheets[t][:HEAD] for cell in row] for t in titles}
        if len(titles := [t for t in titles if {*map(column_name, tops[t])} & {*known}]) != 1:
            raise HarnessError(f"{path} has data on the sheets {', '.join(sheets)}. Keep one.")
        warn(f"of the sheets in {path}, only {titles[0]} is read.")
    rows = sheets[titles[0]] if titles else []
    width = max((len(values) for _, values in rows), default=0)
    return [(number, values + [""] * (width - len(values))) for number, values in rows]


def _cells(sheet: Any) -> Rows:
    sheet.reset_dimensions()  # Some programs state too few rows.
    return [
        (number, ["" if value is None else value for value in values])
        for number, values in enumerate(sheet.iter_rows(values_only=True), start=1)
        if any(value is not None and str(value).strip() for value in values)
    ]


def read_ntriples(path: Path, encoding: str | None) -> list[Record]:
    """A node is called by its rdfs:label, in English if it has that, or else by its IRI's end."""
    from rdflib import RDFS, BNode, Literal
    from rdflib.exceptions import ParserError
    from rdflib.plugins.parsers.ntriples import W3CNTriplesParser

    triples: list[tuple[int, Any]] = []
    number = 0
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


def read_members(path: Path, pattern: str) -> list[tuple[Path, bytes]]:
    """The matching files of a folder or a tar archive, by name. Nothing is unpacked to disk."""

    def wanted(member: Path) -> bool:
        return fnmatchcase(member.as_posix(), pattern) and not member.name.startswith(".")

    try:
        if path.is_dir():
            files = (file for file in path.rglob("*") if file.is_file())
            return sorted((file, file.read_bytes()) for file in files if wanted(file))
        members, room = [], limits.most_unpacked(path)
        with tarfile.open(path) as archive:
            for member in archive:
                if (room := room - member.size - tarfile.BLOCKSIZE) < 0:
                    raise limits.too_large(path)
                if (
                    member.isfile()
                    and wanted(Path("/", member.name))
                    and (file := archive.extractfile(member))
                ):
                    members.append((path / member.name, file.read()))
        return sorted(members)
    except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
        raise unreadable(path, error) from error


def read_xml(path: Path, content: bytes | None = None) -> Element:
    """The root of the file, or of `content` if given. No entity is expanded or DTD fetched."""
    from defusedxml import ElementTree

    try:
        return ElementTree.fromstring(path.read_bytes() if content is None else content)
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        raise HarnessError(
            f"Cannot read {path} as XML ({summarise(error)}). Replace it with the official file."
        ) from error


def read_toml(path: Path) -> dict[str, Any]:
    """The file's table. It may be UTF-8, or UTF-16 with its byte-order mark."""
    try:
        return tomllib.loads("".join(all_lines(path)))
    except (ValueError, UnsettledError) as error:
        raise HarnessError(f"Cannot read {path} as TOML. {summarise(error)}") from error
