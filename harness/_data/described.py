"""A data file that a user gives by its path, or by that of a TOML file which describes it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from .._contracts.errors import HarnessError, warn
from .._contracts.records import Record
from .advice import UnsettledError, advising, excerpt, option, setting
from .columns import clean, is_metadata, values_of
from .tables import read_table, suffix_of
from .text import read_lines

if TYPE_CHECKING:
    from .settings import Description, Layout

Forms = Sequence[Sequence[str]]

_SYNONYMS = {
    "head": ("subject",),
    "relation": ("predicate",),
    "tail": ("object",),
    "text": ("sentence", "contents"),
}


class DataFile:
    """A user's file, with the settings of any TOML file that was given in its place."""

    def __init__(self, path: Path, settings: Description, toml: Path | None) -> None:
        self.path, self.suffix, self._settings, self._toml = path, suffix_of(path), settings, toml
        roles = settings.model_dump(include={"key", "wording", *_SYNONYMS}, exclude_none=True)
        self.roles: dict[str, str] = roles
        """The column that the user has named for each part of a row."""
        self.columns: Sequence[str] = settings.columns
        self.is_described = bool(roles or settings.columns or settings.separator)
        """Whether the user has said how its rows are laid out."""

    @classmethod
    def find(cls, path: Path) -> list[DataFile]:
        """The file itself, or those that it describes."""
        from .settings import Description

        if suffix_of(path) != ".toml":
            return [cls(path, Description(file=path.name), None)]
        settings = Description.read(path)
        found = [path.parent / Path(settings.file).expanduser()]
        if not found[0].is_file() and settings.file.strip("./") and not Path(settings.file).anchor:
            found = sorted(path.parent.glob(settings.file))
        if not (found := [file for file in found if file.is_file() and file != path]):
            raise HarnessError(f"{path}: there is no file {settings.file}. Correct `file`.")
        return [cls(file, settings, path) for file in found]

    @classmethod
    def find_one(cls, path: Path) -> DataFile:
        if len(found := cls.find(path)) > 1:
            raise HarnessError(f"{path} describes {len(found)} files. Make `file` name one.")
        return found[0]

    def assume(self, layout: Layout, *keys: str) -> None:
        """Take those settings from another layout, unless the user has made them for this file."""
        taken = layout.model_dump(include={*keys} - self._settings.model_fields_set)
        self._settings = self._settings.model_copy(update=taken)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line that is not blank, with its number."""
        with self._advising():
            for number, line in read_lines(self.path, encoding=self._settings.encoding):
                yield number, clean(line)

    def records(self, known: Collection[str], *, header: bool | None = False) -> list[Record]:
        """As `read_table` gives them. By default, a header needs one of the `known` names."""
        synonyms = (name for role in known for name in _SYNONYMS.get(role, ()))
        names = {*known, *synonyms, *self.roles.values()}
        layout = self._settings.model_dump(include={"columns", "encoding", "separator"})
        with self._advising():
            return read_table(self.path, names, header=header, **layout)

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
        roles = self.roles
        if names[:1] == ["1"] and not roles:
            filled = {name: values for name in names if any(values := values_of(records, name))}
            if not (found := order(list(filled.values()))):
                self._ask(f"{self.path} has no header that names its columns.", records, forms)
            roles = dict(zip(found, filled, strict=True))
        chosen: dict[tuple[str, ...], dict[str, str]] = {}
        for record in records:
            if (columns := tuple(record.columns)) not in chosen:
                chosen[columns] = _fitting(forms, {*columns} - {*self._settings.ignore}, roles)
            if not chosen[columns]:
                expected = "; or ".join(", ".join(form) for form in forms)
                self._ask(str(record.error(f"expected the columns {expected}")), [record], forms)
            yield record.with_values({r: _text(record, c) for r, c in chosen[columns].items()})
        used = {*self._settings.ignore, *(n for each in chosen.values() for n in each.values())}
        unread = [n for n in names if n not in used and not is_metadata(n, values_of(records, n))]
        if unread == ["title"] and not (roles or self.columns):  # As in DPR's and BEIR's passages.
            warn(f"{self.path}: title is not read. A TOML file can make it the `key`.")
        elif unread and not (roles or self.columns):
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
        columns = [values_of(records, name) for name in first.columns]
        orders = [] if lines else _orders(forms, len(top))
        # The column that repeats most is the likeliest relation.
        orders.sort(key=lambda o: len({*columns[o.index("relation")]}) if "relation" in o else inf)
        options = list(lines)
        for order in orders:
            shown = ", ".join(f"{r} {excerpt(c)}" for r, c in zip(order, top, strict=True) if r)
            options.append(option("columns", order, f"with no header, row 1 then has {shown}"))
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
        toml = self.path.with_name(f"{self.path.name.partition('.')[0]}.toml")
        where = f"Save this as {toml}, and give that file in place of this one."
        return advising(self._toml, where, setting("file", self.path.name))


def _fitting(forms: Forms, columns: Collection[str], roles: dict[str, str]) -> dict[str, str]:
    """By role, the columns of the first form that they fill and that has all of `roles`."""
    for form in forms:
        named = {r: n for r in form for n in (*_SYNONYMS.get(r, ()), r) if n in columns} | roles
        if named.keys() - {""} == set(form):
            return {role: named[role] for role in form}
    return {}


def _text(record: Record, column: str) -> str:
    return "" if record[column] is None else clean(record.text(column))


def _orders(forms: Forms, width: int) -> list[tuple[str, ...]]:
    """Each form as it is or with two neighbours swapped, and with or without an id before it."""
    orders = (
        (*[""] * start, *order, *[""] * (width - start - len(form)))
        for form in forms
        for order in (form, [*form[1::-1], *form[2:]], [*form[:-2], *form[:-3:-1]])
        for start in range(min(2, width - len(form) + 1))
    )
    return list(dict.fromkeys(orders))
