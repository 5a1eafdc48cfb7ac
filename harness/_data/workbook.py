"""Rows of an Excel workbook."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

from .._errors import HarnessError, unreadable
from . import limits


def read_sheet(path: Path) -> list[tuple[int, list[Any]]]:
    """The rows that are not empty, with their numbers. A formula gives its stored value."""
    from openpyxl import load_workbook

    try:
        limits.check_zip(path)
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            sheets = {}
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs state too few rows.
                sheets[sheet.title] = [
                    (number, ["" if value is None else value for value in values])
                    for number, values in enumerate(sheet.iter_rows(values_only=True), start=1)
                    if any(value is not None and str(value).strip() for value in values)
                ]
    except (OSError, KeyError, ValueError, SyntaxError, zipfile.BadZipFile) as error:
        raise unreadable(path, error) from error
    filled = {title: rows for title, rows in sheets.items() if rows}
    if len(filled) > 1:
        raise HarnessError(f"{path} has data on the sheets {', '.join(filled)}. Keep one of them.")
    rows = next(iter(filled.values()), [])
    width = max((len(values) for _, values in rows), default=0)
    return [(number, values + [""] * (width - len(values))) for number, values in rows]
