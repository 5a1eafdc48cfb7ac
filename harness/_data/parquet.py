"""Reads Parquet files, in which the Hub keeps its data sets."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._contracts.errors import unreadable
from .._contracts.records import Record
from . import limits
from .text import as_record

_BYTES_PER_VALUE = 8


def read_parquet(*paths: Path) -> Iterator[Record]:
    import pyarrow

    for path in paths:
        try:
            rows = _rows(path)
        except (OSError, ValueError, OverflowError, pyarrow.ArrowException) as error:
            raise unreadable(path, error) from error
        for number, row in enumerate(rows, start=1):
            yield as_record(row, path, number, "row")


def _rows(path: Path) -> list[dict[str, Any]]:
    """Class labels come by name, since the Hub numbers the same class differently per data set."""
    import pyarrow.parquet

    with limits.open_unpacked(path) as file:
        about = pyarrow.parquet.read_metadata(file)
        stated = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        # A run of one value is stated as a few bytes, however long it is.
        least = about.num_rows * about.num_columns * _BYTES_PER_VALUE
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
