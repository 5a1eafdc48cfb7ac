"""Reads a split's files into rows, with the labels of any label file joined to them."""

from collections.abc import Sequence
from pathlib import Path

from ..._contracts.errors import HarnessError
from ..._contracts.records import Record
from ..delimited import column_name
from ..tables import read_table
from ..text import read_lines
from .guessing import KNOWN
from .spec import FILE, Spec


def given_columns(spec: Spec) -> list[str]:
    single = (spec.text, spec.pair, spec.label, spec.group, spec.cluster)
    return [column_name(name) for name in (*single, *spec.choices, *spec.facts) if name]


def read_split_rows(paths: Sequence[Path], label_paths: Sequence[Path], spec: Spec) -> list[Record]:
    records = [record for path in paths for record in _rows(path, spec)]
    if not label_paths:
        return records
    labels = [label for path in label_paths for label in _labels(path, spec)]
    if len(labels) != len(records):
        raise HarnessError(
            f"{paths[0]} has {len(records):,} rows, and {label_paths[0]} has {len(labels):,} "
            "labels. Use files from one download. If the first has no header, set `columns` in "
            f"{FILE}."
        )
    column = column_name(spec.label or "label")
    return [
        record.with_values({**{name: record[name] for name in record.columns}, column: label})
        for record, label in zip(records, labels, strict=True)
    ]


def _labels(path: Path, spec: Spec) -> list[str]:
    labels = [line.strip() for _, line in read_lines(path, encoding=spec.encoding)]
    has_header = labels and column_name(labels[0]) in KNOWN and labels[0] not in labels[1:]
    return labels[1:] if has_header else labels


def _rows(path: Path, spec: Spec) -> list[Record]:
    columns = list(map(column_name, spec.columns)) or None
    if columns and len(set(named := list(filter(None, columns)))) < len(named):
        raise HarnessError(
            f'`columns` in {FILE} has a name twice. Use "" for a column to leave out.'
        )
    known = {*KNOWN, *given_columns(spec)}
    records = read_table(path, known, columns, encoding=spec.encoding, separator=spec.separator)
    if columns and records and _is_header(records[0]):
        del records[0]
    if not records:
        raise HarnessError(f"{path} has no row. Give it a header, and a row for each example.")
    for record in records:
        names = record.columns
        if len(names) > 1 and all(column_name(str(record[name])) == name for name in names):
            raise record.error("this is the header again")
    return records


def _is_header(record: Record) -> bool:
    """For a file that has a header although `columns` is set, as a test file beside it may."""
    cells = [column_name(str(record[name])) for name in record.columns]
    numbered = [str(number) for number in range(len(cells))]  # As pandas writes unnamed columns.
    return cells in (record.columns, numbered) or (len(cells) > 1 and set(cells) <= KNOWN)
