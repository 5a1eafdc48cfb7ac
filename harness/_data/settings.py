"""The keys that every TOML file which describes data has, and how such a file is checked."""

import codecs
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from .._contracts.errors import HarnessError, unknown
from .._contracts.records import Record
from .documents import read_toml
from .tables import read_table
from .text import column_name


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError as error:
        raise ValueError(f"There is no encoding called {name!r}") from error


def _distinct(names: list[str]) -> list[str]:
    if len(set(named := list(filter(None, names)))) < len(named):
        raise ValueError('It has a name twice. Use "" for a column to leave out')
    return names


OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Column = Annotated[str, AfterValidator(column_name)]
Columns = Annotated[list[Column], OneOrMore]


class Layout(BaseModel):
    """How a table is laid out. A key that names a column may give a dotted path."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    separator: Annotated[str, Field(pattern=r'^[^\r\n"]$')] | None = None
    columns: Annotated[Columns, AfterValidator(_distinct)] = []
    """The columns' names, for files that have no header."""
    ignore: Columns = []
    """Columns that are left out on purpose."""

    def table(self, path: Path, known: Collection[str], header: bool | None) -> list[Record]:
        stated = self.model_dump(include={"columns", "encoding", "separator"})
        return read_table(path, known, header=header, **stated)

    @classmethod
    def read(cls, path: Path, defaults: Mapping[str, object] = {}) -> Self:
        try:
            return cls.model_validate({**defaults, **read_toml(path)})
        except ValidationError as error:
            first = error.errors()[0]
            key = str(first["loc"][0])
            if first["type"] == "extra_forbidden":
                raise unknown(f"key in {path}:", key, cls.model_fields) from error
            cause = first["msg"].removeprefix("Value error, ")
            raise HarnessError(f"{path}: {key} is not valid. {cause}.") from error


class Description(Layout):
    """The TOML file that is given in place of a data file's path."""

    file: str
    """A name or a glob, relative to the TOML file."""
    text: Column | None = None
    key: Column | None = None
    head: Column | None = None
    relation: Column | None = None
    tail: Column | None = None
    wording: Column | None = None

    @property
    def roles(self) -> dict[str, str]:
        """The column that the user has named for each part of a row."""
        return self.model_dump(exclude={"file", *Layout.model_fields}, exclude_none=True)

    @property
    def has_layout(self) -> bool:
        return bool(self.roles or self.columns or self.separator)
