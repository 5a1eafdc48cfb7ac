"""Turns the rows of a user's files into examples, once their columns and labels are settled."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..._contracts.data import Dropped
from ..._contracts.errors import HarnessError, MissingInputError
from ..._contracts.records import Record
from ..._contracts.tasks import Example, Shape
from ..tables import suffix_of
from .candidates import parse_collection, read_candidates
from .columns import Columns
from .labels import Labels, canonical, label_or_blank
from .rows import read_split_rows
from .spec import FILE, Spec

_TOTALS = ("total", "grand total", "sum", "average", "mean")


@dataclass(frozen=True)
class Reader:
    columns: Columns
    labels: Labels
    spec: Spec

    def split(self, paths: Sequence[Path], label_paths: Sequence[Path]) -> list[Example | Dropped]:
        records, column = read_split_rows(paths, label_paths, self.spec), self.columns.label
        values = {label_or_blank(record, column) for record in records}
        # GLUE's test files have no label column, and the Hub's have -1 in it.
        if len(values) == 1 and values <= {"", "none", "-1", "?"} - set(self.labels.classes):
            raise MissingInputError(
                f"{paths[0]} has no labels in a column {column!r}, so it cannot be scored. Label "
                f"it, name a file of its labels as `label_files` in {FILE}, or use `harness "
                "predict` on it."
            )
        records, skipped = skip_rows(paths[0], records, column, self.spec)
        return [*self.examples(paths[0], records), *skipped]

    def new_examples(self, path: Path) -> list[Example]:
        """For `harness predict`. There are none in a file that lacks this task's text columns."""
        try:
            records = read_split_rows([path], (), self.spec)
        except HarnessError:
            # It may have a text per line; or a header, which the task's own files lack.
            if suffix_of(path) == ".txt" or self.spec.columns:
                return []
            raise
        if not all(column in records[0] for column in self.columns.texts):
            return []
        self.columns.check(path, records)
        return list(map(self._unlabelled, records))

    def examples(self, path: Path, records: Sequence[Record]) -> list[Example]:
        self.columns.check(path, records)
        examples = list(map(self._example, records))
        if self.labels.shape is Shape.REGRESSION and examples[-1].text.lower() in _TOTALS:
            raise records[-1].error("this seems to sum up the rows above it; remove it")
        return examples

    def _example(self, record: Record) -> Example:
        made, columns = self._unlabelled(record), self.columns
        group, cluster = _name(record, columns.group), _name(record, columns.cluster)
        # Questions on one passage are not independent.
        cluster = cluster or (made.text if made.choices and made.pair else None)
        return replace(made, label=self.labels.read(record), group=group, cluster=cluster)

    def _unlabelled(self, record: Record) -> Example:
        text, *pair = (read_text(record, column) for column in self.columns.texts)
        choices, blank = read_candidates(record, self.columns.choices).texts, None
        if self.labels.shape is Shape.CLOZE and not (blank := find_blank(text)):
            raise record.error("the text needs one _ where a candidate goes")
        facts = tuple(
            fact for column in self.columns.facts for fact in _facts(record, column) if fact
        )
        return Example(text, *pair, choices=choices, blank=blank, facts=facts)

    def describe(self) -> str:
        def listed(names: Iterable[str], between: str = ", ") -> str:
            return between.join(map(repr, names))

        columns, skipped = self.columns, list(map(canonical, self.spec.skip))
        source = "`label_files`" if self.spec.label_files else repr(columns.label)
        parts = [
            f"text from {listed(columns.texts, ' and ')}",
            f"candidates from {listed(columns.choices)}" if columns.choices else "",
            f"the label from {source} ({self.labels.meaning})",
            f"gold facts from {listed(columns.facts)}" if columns.facts else "",
            f"leaving out rows labelled {listed(skipped)}" if skipped else "",
            f"ignoring {listed(columns.ignored)}" if columns.ignored else "",
        ]
        return f"{self.labels.shape}: {'; '.join(filter(None, parts))}"


def skip_rows(
    path: Path, records: Sequence[Record], column: str, spec: Spec
) -> tuple[list[Record], list[Dropped]]:
    unwanted, remaining, skipped = set(map(canonical, spec.skip)), [], []
    for record in records:
        if (label := label_or_blank(record, column)) in unwanted:
            skipped.append(Dropped(f"label {label!r}"))
        else:
            remaining.append(record)
    if not remaining:
        raise MissingInputError(f"{path} has no labels but those to `skip` in {FILE}. Label it.")
    return remaining, skipped


def find_blank(text: str) -> tuple[int, int] | None:
    blanks = [match.span() for match in re.finditer(r"(?<![^\W_])_+(?![^\W_])", text)]
    return blanks[0] if len(blanks) == 1 else None


def read_text(record: Record, column: str) -> str:
    if isinstance(record[column], list):  # Of sentences or of words.
        record = record.with_values({column: " ".join(record.texts(column))})
    if record[column] is None or not (text := record.text(column)):
        raise record.error(f"the text, {column!r}, is empty")
    return text


def _facts(record: Record, column: str) -> Sequence[str]:
    if column not in record or record[column] is None:
        return ()
    if isinstance(value := parse_collection(record, column), list):
        return record.with_values({column: value}).texts(column)
    return [record.text(column)]


def _name(record: Record, column: str | None) -> str | None:
    if column is None or record[column] is None:
        return None
    return canonical(record[column]) or None
