"""task.toml: what the user says of their data. Whatever it leaves out is inferred."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Literal

from ..._contracts.errors import HarnessError, unknown
from ..._contracts.tasks import Shape
from ..documents import read_toml

FILE = "task.toml"
_LISTS = ("choices", "skip", "metrics")


@dataclass(frozen=True, kw_only=True)
class Spec:
    title: str | None = None
    shape: Shape | None = None
    text: str | None = None
    pair: str | None = None
    label: str | None = None
    choices: list[str] = field(default_factory=list)
    """A column per candidate, or one column that holds a list."""
    group: str | None = None
    cluster: str | None = None
    labels: list[str | int | float | bool] = field(default_factory=list)
    """The classes in order. F1 is that of the second."""
    skip: list[str | int | float | bool] = field(default_factory=list)
    """Labels whose rows are left out, and counted."""
    first_choice: Literal[0, 1] | None = None
    """The number by which a label means the first candidate."""
    decimal: Literal[".", ","] | None = None
    metrics: list[str] = field(default_factory=list)
    max_length: int | None = None
    hub: str | None = None
    """A data set on the Hub, as `OWNER/NAME` or `OWNER/NAME:CONFIG`, in place of files."""


def read_spec(folder: Path) -> Spec:
    from pydantic import TypeAdapter, ValidationError

    if not (path := folder / FILE).is_file():
        return Spec()
    table, keys = read_toml(path), [field.name for field in fields(Spec)]
    for key, value in table.items():
        if key not in keys:
            raise unknown(f"key in {path}:", key, keys)
        if key in _LISTS and not isinstance(value, list):
            table[key] = [value]
    try:
        return TypeAdapter(Spec).validate_python(table)
    except ValidationError as error:
        first = error.errors()[0]
        raise HarnessError(f"{path}: {first['loc'][0]} is not valid. {first['msg']}.") from error
