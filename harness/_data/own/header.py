"""Whether a table's first row is its header, or a row like the others."""

import re
import string
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..._contracts.records import Record
from ..delimited import column_name
from ..tables import suffix_of
from .advice import UnsettledError, option, setting
from .guessing import KNOWN, is_prose, values_of
from .rows import given_columns
from .spec import FILE, Spec

_LONGEST_NAME = 3
"""In words. A longer cell above a column of prose may be prose itself."""


def check_header(path: Path, records: Sequence[Record], spec: Spec) -> list[str]:
    """Raise if the file surely has no header. If that is only possible, return the doubt."""
    if spec.columns or suffix_of(path) in (".json", ".jsonl", ".ndjson", ".parquet"):
        return []
    names = records[0].columns
    values = {name: list(map(column_name, values_of(records, name))) for name in names}
    above_prose = [name for name in names if is_prose(values[name])]
    has_sentence = any(len(name.split()) > _LONGEST_NAME for name in above_prose)
    known = {*KNOWN, *given_columns(spec)}.intersection(names)
    known -= {"label"} if spec.label_files else set()
    # A label such as Y is a column's name too, but it recurs, and it stands beside a sentence.
    if known and not (has_sentence and all(name in values[name] for name in known)):
        return []
    has_value = any(n in values[n] or re.fullmatch(r"[-\d.,]+", n) for n in filter(None, names))
    if has_value and (has_sentence or not above_prose):
        raise UnsettledError(
            f"{path} seems to have no header, since its first row reads like the others: "
            f"{' | '.join(name[:40] for name in names)}",
            [_columns_line(values)],
        )
    if has_value or has_sentence:
        return [
            f"The first row is read as the header, but may be an example: in {FILE}, set `columns` "
            "if it is one, and `text` if it is not."
        ]
    return []


def _columns_line(values: Mapping[str, Sequence[str]]) -> str:
    """The names for a file without a header, in the one layout that is certain, or as a guess."""
    prose = list(map(is_prose, values.values()))
    if len(prose) == 2 and sum(prose) == 1:
        return setting("columns", ["text" if is_text else "label" for is_text in prose])
    letters = string.ascii_lowercase[: max(0, len(prose) - 2)]
    if len(letters) > 1 and set(list(values.values())[-1]) <= set(letters):
        return option("columns", ["question", *letters, "answer"], "if that is their order")
    numbered = [f"column{number}" for number in range(1, len(prose) + 1)]
    return option("columns", numbered, "rename them text, pair, label, choice1, choice2 and so on")
