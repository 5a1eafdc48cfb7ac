"""task.toml: what the user says of their data. Whatever it leaves out is inferred."""

import codecs
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ..._contracts.errors import HarnessError, unknown
from ..._contracts.tasks import Shape
from ..documents import read_toml

FILE = "task.toml"
SPLITS = ("train", "dev", "test")


def _known_encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name
    except LookupError as error:
        raise ValueError(f"There is no encoding called {name!r}") from error


_OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Names = Annotated[list[str], _OneOrMore]
Values = Annotated[list[str | int | float | bool], _OneOrMore]
BySplit = dict[Literal["train", "dev", "test"], Names]


class Spec(BaseModel):
    """The keys of task.toml. A key that names a column may give a dotted path."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    title: str | None = None
    shape: Shape | None = None
    files: BySplit = {}
    """Names or globs, relative to the folder."""
    label_files: BySplit = {}
    """The same for files that hold a label per line."""
    hub: str | None = None
    """A data set on the Hub, as `OWNER/NAME` or `OWNER/NAME:CONFIG`, in place of files."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    separator: Annotated[str, Field(pattern=r'^[^\r\n"]$')] | None = None
    columns: Names = []
    """The columns' names, for files that have no header."""
    text: str | None = None
    pair: str | None = None
    label: str | None = None
    choices: Names = []
    """A column per candidate, or one column that holds them all."""
    facts: Names = []
    """Columns that each hold a gold fact, or a list of them."""
    group: str | None = None
    cluster: str | None = None
    ignore: Names = []
    """Columns that are left out on purpose, so that they are neither guessed at nor warned of."""
    labels: Values = []
    """The classes in order. F1 is that of the second."""
    skip: Values = []
    """Labels whose rows are left out, and counted."""
    label_is: Literal["text", "number", "letter", "name"] | None = None
    """How a label identifies the right candidate."""
    first_choice: Literal[0, 1] | None = None
    """The number by which a label means the first candidate."""
    decimal: Literal[".", ","] | None = None
    metrics: Names = []
    max_length: Annotated[int, Field(ge=8)] | None = None
    prompt: str | None = None
    """For a decoder: the template of what it reads."""
    continuation: str | None = None
    """The template of what is scored after that, for each candidate."""


def read_spec(folder: Path) -> Spec:
    if not (path := folder / FILE).is_file():
        return Spec()
    try:
        return Spec.model_validate(read_toml(path))
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        if first["type"] == "extra_forbidden":
            raise unknown(f"key in {path}:", key, Spec.model_fields) from error
        cause = first["msg"].removeprefix("Value error, ")
        raise HarnessError(f"{path}: {key} is not valid. {cause}.") from error
