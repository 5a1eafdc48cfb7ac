"""A data file that a user gives by its path, and the TOML settings that can describe it."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NoReturn, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from .._contracts.data import Record
from .._contracts.errors import HarnessError, unknown, warn
from .advice import UnsettledError, advising, option, setting, toml_for
from .columns import Forms, clean, is_metadata, order_options, values_of
from .formats import read_toml
from .tables import matching, read_table, suffix_of
from .text import column_name, read_lines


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


_SYNONYMS = {
    "head": ("subject",),
    "relation": ("predicate",),
    "tail": ("object",),
    "text": ("sentence", "contents"),
}


@dataclass(frozen=True)
class DataFile:
    """A user's file, with the settings of any TOML file that was given in its place."""

    path: Path
    settings: Description
    toml: Path | None

    @classmethod
    def find(cls, path: Path, **defaults: Any) -> list[DataFile]:
        """The file itself, or those that it describes. `defaults` are for settings not made."""
        if suffix_of(path) != ".toml":
            return [cls(path, Description(file=path.name, **defaults), None)]
        settings = Description.read(path, defaults)
        if not (found := [p for p in matching(path.parent, settings.file) if p != path]):
            raise HarnessError(f"{path}: there is no file {settings.file}. Correct `file`.")
        return [cls(file, settings, path) for file in found]

    @property
    def suffix(self) -> str:
        return suffix_of(self.path)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line that is not blank, with its number."""
        with self._advising():
            for number, line in read_lines(self.path, encoding=self.settings.encoding):
                yield number, clean(line)

    def records(self, known: Collection[str], *, header: bool | None = False) -> list[Record]:
        """As `read_table` gives them. By default, a header needs one of the `known` names."""
        synonyms = (name for role in known for name in _SYNONYMS.get(role, ()))
        names = {*known, *synonyms, *self.settings.roles.values()}
        with self._advising():
            return self.settings.table(self.path, names, header)

    def parts(
        self,
        records: Sequence[Record],
        forms: Forms,
        order: Callable[[list[list[str]]], Sequence[str] | None],
    ) -> Iterator[Record]:
        """Each row as the texts of the first of the `forms`, such as key and text, that it has.

        Every other column must be metadata. For a file without a header, `order` is given the
        values of each column, and returns their roles or None if it cannot tell.
        """
        names = list(dict.fromkeys(name for record in records for name in record.columns))
        roles = self.settings.roles
        if names[:1] == ["1"] and not roles:
            filled = {name: values for name in names if any(values := values_of(records, name))}
            if not (found := order(list(filled.values()))):
                self._ask(f"{self.path} has no header that names its columns.", records, forms)
            roles = dict(zip(found, filled, strict=True))
        chosen: dict[tuple[str, ...], dict[str, str]] = {}
        for record in records:
            if (columns := tuple(record.columns)) not in chosen:
                chosen[columns] = _fitting(forms, {*columns} - {*self.settings.ignore}, roles)
            if not chosen[columns]:
                expected = "; or ".join(", ".join(form) for form in forms)
                self._ask(str(record.error(f"expected the columns {expected}")), [record], forms)
            yield record.with_values({r: _text(record, c) for r, c in chosen[columns].items()})
        used = {*self.settings.ignore, *(n for each in chosen.values() for n in each.values())}
        unread = [n for n in names if n not in used and not is_metadata(n, values_of(records, n))]
        unread = [] if roles or self.settings.columns else unread
        if unread == ["title"]:  # As in DPR's and BEIR's passages.
            warn(f"{self.path}: title is not read. A TOML file can make it the `key`.")
        elif unread:
            cause = f"{self.path}: cannot tell what is in {', '.join(map(repr, unread))}."
            self._ask(cause, records, forms, option("ignore", unread, "to leave it out"))

    def ask(self, cause: str, **options: object) -> NoReturn:
        """Stop with a TOML file to paste, in which the user chooses among the `options`."""
        with self._advising():
            raise UnsettledError(cause, [option(key, value) for key, value in options.items()])

    def _ask(self, cause: str, records: Sequence[Record], forms: Forms, *lines: str) -> NoReturn:
        """Offer the usual orders in case there is no header, and each column for each role."""
        first = records[0]
        is_numbered = "1" in first
        top = [str(first[name]) if is_numbered else name for name in first.columns]
        options = list(lines) or order_options(records, forms)
        columns = (values_of(records, name) for name in first.columns)
        if not (is_numbered and any(column[0] in column[1:] for column in columns)):
            options += [
                option(role, name, "if row 1 is a header" if is_numbered else "")
                for role in dict.fromkeys(r for f in forms if len(f) <= len(top) for r in f)
                for name in top[:8]
                if 0 < len(name) < 50
            ]
        with self._advising():
            raise UnsettledError(cause, options)

    def _advising(self) -> AbstractContextManager[None]:
        _, where = toml_for(self.path)
        return advising(self.toml, where, setting("file", self.path.name))


def _fitting(forms: Forms, columns: Collection[str], roles: dict[str, str]) -> dict[str, str]:
    """By role, the columns of the first form that they fill and that has all of `roles`."""
    for form in forms:
        named = {r: n for r in form for n in (*_SYNONYMS.get(r, ()), r) if n in columns} | roles
        if named.keys() - {""} == set(form):
            return {role: named[role] for role in form}
    return {}


def _text(record: Record, column: str) -> str:
    return "" if record[column] is None else clean(record.text(column))
