"""Writes data files in each format, and reads them as a command would."""

import csv
import io
import json
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet

from harness._plan.inputs import Inputs
from harness._plugins.registry import Registry
from harness._progress import Progress


def write(folder, files):
    for name, content in files.items():
        path = Path("data", folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)


def inputs():
    return Inputs(Registry.discover(), Path("data"), Progress(), download=False)


HEADER = ["text", "label"]


ROWS = [["NA", "1"], ['café "x", y; z', "0"], ["two\nlines", "1"], ["null", "0"], ["42", "1"]]


def delimited(rows, **dialect):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def parquet(objects):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(objects), file := io.BytesIO())
    return file.getvalue()


def folder(files, name="own"):
    Path(name).mkdir(exist_ok=True)
    for file, content in files.items():
        Path(name, file).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


OBJECTS = [{"Text": text, "Label": int(label)} for text, label in ROWS]


SAVED = {
    "plain.csv": delimited([HEADER, *ROWS]),
    "bom-crlf.csv": delimited([HEADER, *ROWS], lineterminator="\r\n").encode("utf-8-sig"),
    "utf-16.tsv": delimited([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "semicolons.csv": delimited([HEADER, *ROWS], delimiter=";"),
    "from-the-web.csv": delimited([HEADER, *ROWS]).replace("é ", "e\u0301\xa0"),
    "lines.txt": "\n".join(map(json.dumps, OBJECTS)),
    "by-id.json": json.dumps(dict(enumerate(OBJECTS, start=700))),
    "all-quoted.tsv": delimited([HEADER, *ROWS], delimiter="\t", quoting=csv.QUOTE_ALL),
    "tabs.csv": delimited([HEADER, *ROWS], delimiter="\t"),
    "titled.csv": delimited(
        [["Reviews, 2024", ""], [], HEADER, ["", ""], *ROWS, []], delimiter=";"
    ),
    "spaced.csv": delimited([[" Text", "LABEL "], *([text, f" {n}.0 "] for text, n in ROWS)]),
    "commas.csv": delimited([HEADER, *([text, f"{n},0"] for text, n in ROWS)], delimiter=";"),
    "numbered.csv": delimited([["", *HEADER], *([i, *row] for i, row in enumerate(ROWS))]),
    "lines.jsonl": "\n".join(map(json.dumps, OBJECTS)),
    "lines.json": "\n".join(map(json.dumps, OBJECTS)),
    "list.json": json.dumps(OBJECTS, indent=1),
    "nested.json": json.dumps({"version": 1, "data": OBJECTS}),
    "table.parquet": parquet(OBJECTS),
    "sheet.xlsx": workbook([["Reviews"], [], HEADER, *ROWS[:-1], [], [42, 1.0]]),
}


ASSERTION = "/a/[x]\t/r/{}\t/c/en/tea_kettle/n\t/c/{}/boil_water\t{{}}\n"
"""A line of ConceptNet's file."""
