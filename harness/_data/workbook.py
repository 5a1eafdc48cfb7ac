"""Rows of an Excel workbook."""

import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

from .._contracts.errors import HarnessError, unreadable, warn
from . import limits
from .delimited import HEAD, Rows, column_name


def read_sheet(path: Path, known: Collection[str]) -> Rows:
    """The rows that are not empty, with their numbers. A formula gives its stored value."""
    from openpyxl import load_workbook

    try:
        with limits.open_unpacked(path) as file:
            limits.check_zip(path, file)
            with warnings.catch_warnings(action="ignore"):
                book = load_workbook(file, read_only=True, data_only=True)
                sheets = {sheet.title: rows for sheet in book.worksheets if (rows := _rows(sheet))}
    except HarnessError:
        raise
    except Exception as error:  # A damaged workbook raises a dozen unrelated types.
        raise unreadable(path, error) from error
    if len(sheets) > 1:
        tables = [title for title, rows in sheets.items() if _has_header(rows, known)]
        if len(tables) != 1:
            raise HarnessError(f"{path} has data on the sheets {', '.join(sheets)}. Keep one.")
        warn(f"of the sheets in {path}, only {tables[0]} is read.")
        sheets = {tables[0]: sheets[tables[0]]}
    rows = next(iter(sheets.values()), [])
    width = max((len(values) for _, values in rows), default=0)
    return [(number, values + [""] * (width - len(values))) for number, values in rows]


def _has_header(rows: Rows, known: Collection[str]) -> bool:
    return any(column_name(cell) in known for _, values in rows[:HEAD] for cell in values)


def _rows(sheet: Any) -> Rows:
    sheet.reset_dimensions()  # Some programs state too few rows.
    return [
        (number, ["" if value is None else value for value in values])
        for number, values in enumerate(sheet.iter_rows(values_only=True), start=1)
        if any(value is not None and str(value).strip() for value in values)
    ]
