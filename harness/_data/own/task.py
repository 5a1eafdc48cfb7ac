"""Reads what `--task` names as a task: a folder of train, dev and test files, or one file."""

import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..._contracts.data import Data, Dropped, Files, Generated, Record
from ..._contracts.errors import Caveat, HarnessError, MissingInputError
from ..._contracts.tasks import WITH_CANDIDATES, Example, Prompt, Shape, Task
from ..._progress import Progress
from ..._storage import cache_dir, discard_damaged, locked, write_checksums
from ..advice import UnsettledError, advising, setting, toml_for
from ..columns import clean, value_of
from ..described import DataFile
from ..locate import fetch_splits
from ..splits import divide_clusters
from ..text import column_name, read_lines
from .answers import as_questions, check_separator, decoding_for, read_answers
from .candidates import choose_answers, parse_collection
from .files import find_files, likely_label_files, unread_dev_files
from .labels import Labels, canonical, choose_labels, label_or_blank
from .names import ANSWERS, KNOWN, LABELS, PASSAGES
from .naming import HUB, POOL, short_name
from .roles import Roles, choose_roles
from .spec import FILE, SPLITS, Spec


def own_task(name: str, progress: Progress, *, download: bool) -> Task:
    folder = path = Path(name).expanduser()
    if name.startswith(HUB):
        spec = Spec(hub=name.removeprefix(HUB))
        where = f"Save this as {FILE} in a new folder, and give that folder as --task."
        advise = partial(advising, None, where, setting("hub", spec.hub))
    elif path.is_dir():
        spec = Spec.read(folder / FILE) if (folder / FILE).is_file() else Spec()
        advise = partial(advising, folder / FILE, f"Save this as {folder / FILE}.")
    elif path.is_file():
        folder = path.parent
        spec = Spec.read(path) if path.suffix == ".toml" else Spec(file=path.name)
        advise = partial(_advising_on_file, path)
    else:
        raise HarnessError(
            f"There is no file or folder {name}. Give a file of questions, a folder that holds "
            f"train.csv or the like, or a data set on the Hub as {HUB}OWNER/NAME."
        )
    files = _hub_folder(spec.hub, progress, download=download) if spec.hub else folder
    with advise():
        task, has_facts = folder_task(files, short_name(name), spec, advise)
    if has_facts:  # As for the built-in tasks that have gold facts.
        return replace(task, knowledge=f"{POOL}{path.resolve()}", retriever="bm25")
    return replace(task, knowledge="", retriever="bm25") if task.decoding else task


@contextmanager
def _advising_on_file(path: Path) -> Iterator[None]:
    """A file that is given by its path has its settings in a TOML file of its own name."""
    first, is_toml = setting("file", path.name), path.suffix == ".toml"
    toml, where = toml_for(path)
    try:
        with advising(path if is_toml else None, where, first):
            yield
    except HarnessError as error:
        text = str(error).replace(FILE, (path if is_toml else toml).name)
        if FILE in str(error) and not (is_toml or where in text):
            text += f" Begin that file with {first}, and give it as --task."
        raise type(error)(text) from error


def _hub_folder(name: str, progress: Progress, *, download: bool) -> Path:
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(:\w[\w.-]*)?", name):
        raise HarnessError(
            f"{name} names no data set on the Hub. Give OWNER/NAME or OWNER/NAME:CONFIG."
        )
    folder = cache_dir() / "data" / f"hub--{re.sub('[/:]', '--', name)}"
    discard_damaged(folder, progress)
    if not folder.is_dir():
        if not download:
            raise MissingInputError(
                f"The Hub data set {name} is not cached; `compare` downloads it."
            )
        with locked(folder), tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
            if not folder.is_dir():
                progress.say(f"Downloading the Hub data set {name}")
                path, _, config = name.partition(":")
                fetch_splits(path, config or None, draft := Path(scratch, "splits"))
                write_checksums(draft)
                draft.rename(folder)
    return folder


_METRICS = {Shape.REGRESSION: ("pearson", "spearman"), Shape.GENERATION: ("match",)}
_DEV_SHARE = 0.2
_TOTALS = ("total", "grand total", "sum", "average", "mean")


def folder_task(
    folder: Path, title: str, spec: Spec, advise: Callable[[], Any]
) -> tuple[Task, bool]:
    """The task, and whether it has gold facts.

    `advise` decorates what is read later, so that its errors too have settings to paste.
    """
    files, label_files = find_files(folder, spec)
    lead = "train" if "train" in files else "dev"  # Its file shows how all are laid out.
    path = files[lead][0]
    records = _read_rows(files[lead], label_files.get(lead, ()), spec, header=None)
    spec = as_questions(path, records, spec, trains=lead == "train")
    has_label = any(name in records[0] for name in (spec.label or "label", *LABELS, *ANSWERS))
    if not (has_label or spec.label) and lead in (beside := likely_label_files(folder, files)):
        raise UnsettledError(
            f"{path} has no column of labels, and {beside[lead]} seems to hold them.",
            [setting("label_files", beside)],
        )
    roles = choose_roles(path, records, spec)
    if spec.shape is Shape.GENERATION:
        spec = spec.model_copy(update={"answers": spec.answers or [roles.label]})
        check_separator(path, records, spec)
    records, skipped = _skip_rows(path, records, roles.label, spec)
    reader = Reader(folder, roles, _labels(path, records, roles, spec), spec)
    examples, title = reader.examples(path, records), spec.title or title

    splits = {
        split: Generated(partial(advise()(reader.split), paths, label_files.get(split, ())))
        for split, paths in files.items()
    }
    decoding = None
    if spec.answers:
        answered = list(examples)
        # The scored answers must be within reach too. A faulty split is refused when it is used.
        for name in splits.keys() - {lead}:
            with suppress(HarnessError):
                answered += (row for row in splits[name].make() if isinstance(row, Example))
        decoding = decoding_for(answered, spec)
    note = f"{title} is read as {reader.describe()}."
    doubts = [*roles.doubts, *reader.labels.doubts]
    if "dev" not in files:
        used = [file for paths in (*files.values(), *label_files.values()) for file in paths]
        if unread := unread_dev_files(folder, used):
            doubts.append(
                f"{unread[0]} is not read: to score it, name it as `files.dev` in {FILE}."
            )
        examples, dev = divide_clusters(examples, _DEV_SHARE, "dev", title)
        splits["dev"] = Generated(lambda: dev)
        note += f" It has no dev file, so a seeded {len(dev):,} of its training rows are held out."
    splits[lead] = Generated(lambda: [*examples, *skipped])
    # The task's format, in which `harness predict` reads another file.
    other = Files(("*",), reader.new_examples)
    shape = reader.labels.shape
    task = Task(
        title=title,
        shape=shape,
        labels=reader.labels.classes,
        metrics=tuple(spec.metrics) or _METRICS.get(shape, ("accuracy",)),
        splits={split: Data(origins=(splits[split], other)) for split in SPLITS if split in splits},
        max_length=spec.max_length,
        prompt=_prompt(spec, shape),
        note="" if doubts else note,
        caveats=(Caveat(" ".join([note, *doubts]), "reading"),) if doubts else (),
        decoding=decoding,
    )
    return task, bool(spec.facts)


def _prompt(spec: Spec, shape: Shape) -> Prompt | None:
    if spec.continuation is None:
        return None if spec.prompt is None else Prompt(spec.prompt)
    if spec.prompt is None or shape not in WITH_CANDIDATES:
        raise HarnessError(
            f"`continuation` in {FILE} needs a `prompt`, and a task with candidates. Add what is "
            "missing, or leave it out."
        )
    return Prompt(spec.prompt, spec.continuation)


def _labels(path: Path, records: Sequence[Record], roles: Roles, spec: Spec) -> Labels:
    has_candidates = spec.shape in WITH_CANDIDATES
    if spec.answers and spec.shape is not Shape.GENERATION:
        raise HarnessError(f"{FILE} says {spec.shape}, which takes no `answers`. Set `label`.")
    if spec.shape and has_candidates != bool(roles.choices.columns):
        needs = "needs `choices`" if has_candidates else "takes no `choices`"
        raise HarnessError(f"{FILE} says {spec.shape}, which {needs}. Correct one or the other.")
    if not roles.choices.columns:
        if spec.label_is:
            raise HarnessError(
                f"`label_is` in {FILE} is for a task with candidates. Set `choices`."
            )
        if spec.answers:
            return Labels(Shape.GENERATION, lambda record: None)
        return choose_labels(records, roles.label, spec)
    [first, *pair] = roles.texts
    blanks = not pair and all(_find_blank(_read_text(record, first)) for record in records)
    shape = spec.shape or (Shape.CLOZE if blanks else Shape.MULTIPLE_CHOICE)
    return choose_answers(path, records, roles.choices, roles.label, shape, spec)


@dataclass(frozen=True)
class Reader:
    folder: Path
    roles: Roles
    labels: Labels
    spec: Spec

    def split(self, paths: Sequence[Path], label_paths: Sequence[Path]) -> list[Example | Dropped]:
        records, column = _read_rows(paths, label_paths, self.spec), self.roles.label
        values = {label_or_blank(record, column) for record in records}
        # GLUE's test files have no label column, and the Hub's have -1 in it.
        if len(values) == 1 and values <= {"", "none", "-1", "?"} - set(self.labels.classes):
            raise MissingInputError(
                f"{paths[0]} has no labels in a column {column!r}, so it cannot be scored. Label "
                f"it, name a file of its labels as `label_files` in {FILE}, or use `harness "
                "predict` on it."
            )
        records, skipped = _skip_rows(paths[0], records, column, self.spec)
        return [*self.examples(paths[0], records), *skipped]

    def new_examples(self, path: Path) -> list[Example]:
        """For `harness predict`. There are none in a file that lacks this task's text columns."""
        # The task's encoding would garble a file from elsewhere that is UTF-8.
        is_own = path.resolve().is_relative_to(self.folder.resolve())
        keys = {"columns", "separator", *["encoding"] * is_own}
        files = DataFile.find(path, **self.spec.model_dump(include=keys))
        known = {*KNOWN, *self.spec.given_columns}
        try:
            records = [record for file in files for record in file.records(known, header=True)]
        except HarnessError:
            # It may have a text per line; or a header, which the task's own files lack.
            if files[0].suffix == ".txt" or self.spec.columns:
                return []
            raise
        if not all(any(column in record for record in records) for column in self.roles.texts):
            return []
        self.roles.check(path, records)
        return list(map(self._unlabelled, records))

    def examples(self, path: Path, records: Sequence[Record]) -> list[Example]:
        self.roles.check(path, records)
        for column in self.roles.texts:
            if not any(column in record for record in records):
                raise HarnessError(f"{path} has no column {column!r}. Name it as in training.")
        examples = list(map(self._example, records))
        if self.labels.shape is Shape.REGRESSION and examples[-1].text.lower() in _TOTALS:
            raise records[-1].error("this seems to sum up the rows above it; remove it")
        return examples

    def _example(self, record: Record) -> Example:
        made = self._unlabelled(record)
        group, cluster = _name(record, self.spec.group), _name(record, self.spec.cluster)
        # Questions on one passage are not independent.
        cluster = cluster or (made.text if made.choices and made.pair else None)
        if self.spec.answers:
            passage = made.text if made.pair else "\n".join(made.facts)
            made, cluster = (
                replace(made, answers=read_answers(record, self.spec)),
                cluster or passage or None,
            )
        return replace(made, label=self.labels.read(record), group=group, cluster=cluster)

    def _unlabelled(self, record: Record) -> Example:
        texts = [_read_text(record, column) for column in self.roles.texts]
        for column, found in zip(self.roles.texts, texts, strict=True):
            if not (found or (any(texts) and column in (*PASSAGES, *self.spec.optional))):
                fix = f'; if some rows lack it, set optional = "{column}" in {FILE}' * any(texts)
                raise record.error(f"the text, {column!r}, is empty{fix}")
        text, *pair = filter(None, texts)
        choices, blank = self.roles.choices.read(record).texts, None
        if self.labels.shape is Shape.CLOZE and not (blank := _find_blank(text)):
            raise record.error("the text needs one _ where a candidate goes")
        facts = tuple(f for column in self.spec.facts for f in _facts(record, column) if f)
        return Example(text, *pair, choices=choices, blank=blank, facts=facts)

    def describe(self) -> str:
        def listed(names: Iterable[str], between: str = ", ") -> str:
            return between.join(map(repr, names))

        roles, skipped = self.roles, list(map(canonical, self.spec.skip))
        source = "`label_files`" if self.spec.label_files else repr(roles.label)
        parts = [
            f"text from {listed(roles.texts, ' and ')}",
            f"candidates from {listed(roles.choices.columns)}" if roles.choices.columns else "",
            f"right answers from {listed(self.spec.answers)}"
            if self.spec.answers
            else f"the label from {source} ({self.labels.meaning})",
            f"gold facts from {listed(self.spec.facts)}" if self.spec.facts else "",
            f"leaving out rows labelled {listed(skipped)}" if skipped else "",
            f"ignoring {listed(roles.ignored)}" if roles.ignored else "",
        ]
        return f"{self.labels.shape}: {'; '.join(filter(None, parts))}"


def _read_rows(
    paths: Sequence[Path], label_paths: Sequence[Path], spec: Spec, header: bool | None = True
) -> list[Record]:
    """The rows of a split's files, with the labels of any label file joined to them."""
    records = []
    for path in paths:
        if not (rows := spec.table(path, {*KNOWN, *spec.given_columns}, header)):
            raise HarnessError(f"{path} has no row. Give it a header, and a row for each example.")
        for row in rows:
            if len(row.columns) > 1 and all(column_name(row[name]) == name for name in row.columns):
                raise row.error("this is the header again")
        records += rows
    if not label_paths:
        return records
    labels = []
    for path in label_paths:
        lines = [line.strip() for _, line in read_lines(path, encoding=spec.encoding)]
        has_header = lines and column_name(lines[0]) in KNOWN and lines[0] not in lines[1:]
        labels += lines[1:] if has_header else lines
    if len(labels) != len(records):
        raise HarnessError(
            f"{paths[0]} has {len(records):,} rows, and {label_paths[0]} has {len(labels):,} "
            "labels. Use files from one download. If the first has no header, set `columns` in "
            f"{FILE}."
        )
    return [
        row.with_values({**{name: row[name] for name in row.columns}, spec.label or "label": label})
        for row, label in zip(records, labels, strict=True)
    ]


def _skip_rows(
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


def _find_blank(text: str) -> tuple[int, int] | None:
    """The only run of underscores that is not part of a name such as max_length."""
    blanks = [match.span() for match in re.finditer(r"\b_+\b", text, re.ASCII)]
    return blanks[0] if len(blanks) == 1 else None


def _read_text(record: Record, column: str) -> str:
    if (value := value_of(record, column)) is None:
        return ""
    is_list = isinstance(value, list)  # Of sentences or of words.
    return clean(" ".join(record.texts(column)) if is_list else record.text(column))


def _facts(record: Record, column: str) -> Sequence[str]:
    if value_of(record, column) is None:
        return ()
    if isinstance(value := parse_collection(record, column), list):
        return record.with_values({column: value}).texts(column)
    return [record.text(column)]


def _name(record: Record, column: str | None) -> str | None:
    if column is None or record[column] is None:
        return None
    return canonical(record[column]) or None
