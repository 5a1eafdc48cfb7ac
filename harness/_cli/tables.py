"""Small tables of numbers for the terminal."""


def numbers_table(header: list[str], rows: list[list[str]]) -> str:
    """The first column names the row. Values are shown as given, trailing zeros included."""
    from tabulate import tabulate

    alignment = ["left", *["right"] * (len(header) - 1)]
    return tabulate(rows, header, disable_numparse=True, colalign=alignment)
