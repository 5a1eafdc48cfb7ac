"""Small tables for the terminal. Values are shown as given, trailing zeros included."""

from collections.abc import Sequence

from .._contracts.errors import printable


def text_table(
    header: Sequence[str], rows: Sequence[Sequence[object]], alignment: Sequence[str] | None = None
) -> str:
    from tabulate import tabulate

    # Escaped before the columns are measured, so that they stay in line.
    names, *lines = ([printable(str(value)) for value in row] for row in (header, *rows))
    return tabulate(lines, names, disable_numparse=True, colalign=alignment)


def numbers_table(header: list[str], rows: list[list[str]]) -> str:
    """The first column names the row."""
    return text_table(header, rows, ["left", *["right"] * (len(header) - 1)])
