"""Reads a folder's train, dev and test files as a task."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ..._contracts.caveats import Caveat
from ..._contracts.data import Data, Dropped, Files, Generated
from ..._contracts.errors import HarnessError, MissingInputError
from ..._contracts.records import Record
from ..._contracts.tasks import Example, Shape, Task
from ..delimited import column_name
from ..holdout import divide_clusters
from ..tables import SUFFIXES, read_table, suffix_of
from .candidates import choose_answers, read_candidates
from .columns import KNOWN, Columns, choose_columns, given_columns
from .labels import Labels, canonical, choose_labels, label_or_blank
from .spec import FILE, Spec

_STEMS = {
    "train": ("train", "training"),
    "dev": ("dev", "valid", "validation", "val"),
    "test": ("test",),
}
_METRICS = {Shape.REGRESSION: ("pearson", "spearman")}
_LIKE_DEV = re.compile("dev|val|eval", re.IGNORECASE)
_TOTALS = ("total", "grand total", "sum", "average", "mean")
_DEV_SHARE = 0.2


def folder_task(folder: Path, title: str, spec: Spec) -> Task:
    files = {split: file for split in _STEMS if (file := _find(folder, split))}
    if "train" not in files:
        raise HarnessError(
            f"{folder} has no training file. Name it train, with one of: {', '.join(SUFFIXES)}."
        )
    records = _records(files["train"], spec)
    columns = choose_columns(files["train"], records, spec)
    records, skipped = _skip(files["train"], records, columns.label, spec)
    reader = _Reader(columns, _labels(records, columns, spec), spec)
    train, title = reader.examples(files["train"], records), spec.title or title
    splits = {split: Generated(partial(reader.split, file)) for split, file in files.items()}
    note = f"{title} is read as {reader.describe()}."
    doubts = [*columns.doubts, *reader.labels.doubts]
    if "dev" not in files:
        if unread := sorted(path.name for path in folder.iterdir() if _LIKE_DEV.match(path.name)):
            doubts.append(f"{unread[0]} is not read: to score it, save it as dev.csv or the like.")
        train, dev = divide_clusters(train, _DEV_SHARE, "dev", title)
        splits["dev"] = Generated(lambda: dev)
        note += f" It has no dev file, so a seeded {len(dev):,} of its training rows are held out."
    splits["train"] = Generated(lambda: [*train, *skipped])
    # The task's format, in which `harness predict` reads another file.
    other = Files(("*",), reader.new_examples)
    shape = reader.labels.shape
    return Task(
        title=title,
        shape=shape,
        labels=reader.labels.classes,
        metrics=tuple(spec.metrics) or _METRICS.get(shape, ("accuracy",)),
        splits={split: Data(origins=(splits[split], other)) for split in _STEMS if split in splits},
        max_length=spec.max_length,
        note="" if doubts else note,
        caveats=(Caveat(" ".join([note, *doubts]), "reading"),) if doubts else (),
    )


def _find(folder: Path, split: str) -> Path | None:
    found = [
        path
        for path in sorted(folder.iterdir())
        if (suffix := suffix_of(path)) in SUFFIXES
        and path.name.lower().removesuffix(".gz").removesuffix(suffix) in _STEMS[split]
    ]
    if len(found) > 1:
        raise HarnessError(f"{found[0]} and {found[1]} could both be the {split} split. Keep one.")
    return found[0] if found else None


def _records(path: Path, spec: Spec) -> list[Record]:
    if not (records := read_table(path, {*KNOWN, *given_columns(spec)})):
        raise HarnessError(f"{path} has no row. Give it a header, and a row for each example.")
    for record in records:
        names = record.columns
        if len(names) > 1 and all(column_name(str(record[name])) == name for name in names):
            raise record.error("this is the header again")
    return records


def _skip(
    path: Path, records: Sequence[Record], column: str, spec: Spec
) -> tuple[list[Record], list[Dropped]]:
    unwanted, kept, skipped = set(map(canonical, spec.skip)), [], []
    for record in records:
        if (label := label_or_blank(record, column)) in unwanted:
            skipped.append(Dropped(f"label {label!r}"))
        else:
            kept.append(record)
    if not kept:
        raise MissingInputError(f"{path} has no labels but those to `skip` in {FILE}. Label it.")
    return kept, skipped


def _labels(records: Sequence[Record], columns: Columns, spec: Spec) -> Labels:
    has_candidates = spec.shape in (Shape.MULTIPLE_CHOICE, Shape.CLOZE)
    if spec.shape and has_candidates != bool(columns.choices):
        needs = (
            "needs `choices`" if has_candidates else "takes no candidates, and the file has some"
        )
        raise HarnessError(f"{FILE} says {spec.shape}, which {needs}. Correct one or the other.")
    if not columns.choices:
        return choose_labels(records, columns.label, spec)
    blanks = len(columns.texts) == 1 and all(
        _blank(record.text(columns.texts[0])) for record in records
    )
    shape = spec.shape or (Shape.CLOZE if blanks else Shape.MULTIPLE_CHOICE)
    return choose_answers(records, columns.choices, columns.label, shape, spec)


@dataclass(frozen=True)
class _Reader:
    columns: Columns
    labels: Labels
    spec: Spec

    def split(self, path: Path) -> list[Example | Dropped]:
        records, column = _records(path, self.spec), self.columns.label
        values = {label_or_blank(record, column) for record in records}
        # GLUE's test files have no label column, and the Hub's have -1 in it.
        if len(values) == 1 and values <= {"", "none", "-1", "?"} - set(self.labels.classes):
            raise MissingInputError(
                f"{path} has no labels in a column {column!r}, so it cannot be scored. Label it, "
                "or use `harness predict` on it."
            )
        records, skipped = _skip(path, records, column, self.spec)
        return [*self.examples(path, records), *skipped]

    def new_examples(self, path: Path) -> list[Example]:
        """For `harness predict`. There are none in a file that lacks this task's text columns."""
        try:
            records = _records(path, self.spec)
        except HarnessError:
            if suffix_of(path) == ".txt":  # It may have a text per line, and no header.
                return []
            raise
        if not all(column in records[0] for column in self.columns.texts):
            return []
        self.columns.check(path, records)
        return list(map(self.unlabelled, records))

    def examples(self, path: Path, records: Sequence[Record]) -> list[Example]:
        self.columns.check(path, records)
        examples = list(map(self.example, records))
        if self.labels.shape is Shape.REGRESSION and examples[-1].text.lower() in _TOTALS:
            raise records[-1].error("this seems to sum up the rows above it; remove it")
        return examples

    def example(self, record: Record) -> Example:
        made, columns = self.unlabelled(record), self.columns
        group, cluster = _name(record, columns.group), _name(record, columns.cluster)
        # Questions on one passage are not independent.
        cluster = cluster or (made.text if made.choices and made.pair else None)
        return replace(
            made, label=self.labels.read(record, made.choices), group=group, cluster=cluster
        )

    def unlabelled(self, record: Record) -> Example:
        text, *pair = (_text(record, column) for column in self.columns.texts)
        choices, blank = read_candidates(record, self.columns.choices), None
        if self.labels.shape is Shape.CLOZE and not (blank := _blank(text)):
            raise record.error("the text needs one _ where a candidate goes")
        return Example(text, *pair, choices=choices, blank=blank)

    def describe(self) -> str:
        def listed(names: Iterable[str], between: str = ", ") -> str:
            return between.join(map(repr, names))

        columns, skipped = self.columns, list(map(canonical, self.spec.skip))
        parts = [
            f"text from {listed(columns.texts, ' and ')}",
            f"candidates from {listed(columns.choices)}" if columns.choices else "",
            f"the label from {columns.label!r} ({self.labels.meaning})",
            f"leaving out rows labelled {listed(skipped)}" if skipped else "",
            f"ignoring {listed(columns.ignored)}" if columns.ignored else "",
        ]
        return f"{self.labels.shape}: {'; '.join(filter(None, parts))}"


def _text(record: Record, column: str) -> str:
    if record[column] is None or not (text := record.text(column)):
        raise record.error(f"the text, {column!r}, is empty")
    return text


def _name(record: Record, column: str | None) -> str | None:
    if column is None or record[column] is None:
        return None
    return canonical(record[column]) or None


def _blank(text: str) -> tuple[int, int] | None:
    blanks = [match.span() for match in re.finditer(r"(?<![^\W_])_+(?![^\W_])", text)]
    return blanks[0] if len(blanks) == 1 else None
