"""Reads the Parquet files in which the Hub keeps its data sets."""

import json
from collections.abc import Iterator
from pathlib import Path

from .._contracts.records import Record
from .._errors import HarnessError, summarise


def read_parquet(*paths: Path) -> Iterator[Record]:
    """Class labels come by name, since the Hub numbers the same class differently per data set."""
    import pyarrow
    import pyarrow.parquet

    for path in paths:
        try:
            table = pyarrow.parquet.read_table(path)
        except (OSError, pyarrow.ArrowException) as error:
            raise HarnessError(
                f"Cannot read {path} ({summarise(error)}). Delete it and fetch it again."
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
            yield Record({key.lower(): value for key, value in row.items()}, path, number, "row")
