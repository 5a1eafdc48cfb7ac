"""Reads the Parquet files in which the Hub keeps its data sets."""

import json
from collections.abc import Iterator
from pathlib import Path

from .._contracts.records import Record
from .._errors import HarnessError, summarise
from . import limits
from .delimited import column_name


def read_parquet(*paths: Path) -> Iterator[Record]:
    """Class labels come by name, since the Hub numbers the same class differently per data set."""
    import pyarrow
    import pyarrow.parquet

    for path in paths:
        try:
            about = pyarrow.parquet.read_metadata(path)
            groups = map(about.row_group, range(about.num_row_groups))
            if sum(group.total_byte_size for group in groups) > limits.most_unpacked(path):
                raise limits.too_large(path)
            table = pyarrow.parquet.read_table(path)
        except (OSError, pyarrow.ArrowException) as error:
            raise HarnessError(
                f"Cannot read {path} ({summarise(error)}). Replace it with a whole copy."
            ) from error
        metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
        classes = {
            column: dict(enumerate(feature["names"]))
            for column, feature in metadata.get("info", {}).get("features", {}).items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
        for number, row in enumerate(table.to_pylist(), start=1):
            for column, names in classes.items():
                row[column] = names.get(row[column], row[column])
            yield Record(
                {column_name(key): value for key, value in row.items()}, path, number, "row"
            )
