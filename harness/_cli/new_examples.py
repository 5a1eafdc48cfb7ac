"""The examples that a kept model is asked about, from a file or from flags."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from .._contracts.data import Dropped, Files, Record
from .._contracts.errors import Caveat, HarnessError
from .._contracts.tasks import Example, Shape, Task
from .._data.columns import clean
from .._data.described import DataFile
from .._data.own.names import PAIRS
from .._data.tables import JSON_OBJECT
from .._plan.inputs import Inputs
from .._progress import Progress
from .._run.kept_models import Manifest

_SINGLE = [("text",), ("sentence",), ("question",)]


def make_example(
    manifest: Manifest,
    task: Task,
    text: str,
    pair: str | None = None,
    choices: Sequence[str] = (),
    entities: Sequence[str] = (),
) -> Example:
    """Refuses an example that is not laid out as the model's training examples were."""
    if manifest.paired not in (None, pair is not None):
        needs = "a second text, called pair" if manifest.paired else "one text, without a pair"
        raise HarnessError(f"{task.title} takes {needs}")
    has_choices = task.shape in (Shape.MULTIPLE_CHOICE, Shape.CLOZE)
    if len(choices) < 2 if has_choices else choices:
        raise HarnessError(
            f"{task.title} takes {'two choices or more' if has_choices else 'no choices'}"
        )
    blank = None
    if task.shape is Shape.CLOZE:
        blanks = [match.span() for match in re.finditer("_+", text)]
        if len(blanks) != 1:
            raise HarnessError(f"{task.title} takes a text with one _ in the pronoun's place")
        [blank] = blanks
    return Example(text, pair, choices=tuple(choices), blank=blank, entities=tuple(entities))


def read_examples(path: Path, manifest: Manifest, inputs: Inputs) -> list[Example]:
    """A file in the task's official format, or else a table with named columns."""
    if not path.is_file():
        raise HarnessError(f"There is no file {path}. Correct the path.")
    task = inputs.task(manifest.task)
    for origin in task.splits[manifest.split].origins:
        if isinstance(origin, Files) and len(origin.patterns) == 1:
            # An official reader refuses any other file. That of a user's task passes it by.
            with nullcontext() if inputs.is_own(manifest.task) else suppress(HarnessError):
                if official := _without_dropped(list(origin.read(path)), path, inputs.progress):
                    return official
    return _read_named_columns(path, manifest, task)


def _without_dropped(
    items: Sequence[Example | Dropped | Caveat], path: Path, progress: Progress
) -> list[Example]:
    examples = [item for item in items if isinstance(item, Example)]
    reasons = Counter(item.reason for item in items if isinstance(item, Dropped))
    for reason, rows in reasons.items() if examples else ():
        progress.say(f"warning: {path}: left out {rows} ({reason}).")
    return examples


def _read_named_columns(path: Path, manifest: Manifest, task: Task) -> list[Example]:
    examples = []
    for record in (row for file in DataFile.find(path) for row in _records(file)):
        text, pair = _texts(record, manifest)
        choices, entities = _choices(record), _numbered(record, "e")
        try:
            examples.append(make_example(manifest, task, text, pair, choices, entities))
        except HarnessError as error:
            raise record.error(str(error)) from error
    if not examples:
        raise HarnessError(f"{path} holds no example. Give it a header and a row for each.")
    return examples


def _records(file: DataFile) -> list[Record]:
    if file.suffix == ".txt" and not file.settings.has_layout:
        lines = list(file.lines())
        if not (lines and JSON_OBJECT.fullmatch(lines[0][1])):
            return [Record({"text": line}, file.path, number) for number, line in lines]
    return file.records([name for names in (*_SINGLE, *PAIRS) for name in names], header=True)


def _texts(record: Record, manifest: Manifest) -> tuple[str, str | None]:
    layouts = [*PAIRS] if manifest.paired else [*PAIRS, *_SINGLE]
    present = (columns for columns in layouts if all(column in record for column in columns))
    columns = next(present, ("text", "pair") if manifest.paired else ("text",))
    if manifest.paired is None:  # The task has rows without their passage.
        columns = tuple(column for column in columns if record[column]) or columns
    text, *pair = (clean(record.text(column)) for column in columns)
    return text, pair[0] if pair else None


def _choices(record: Record) -> Sequence[str]:
    return record.texts("choices") if "choices" in record else _numbered(record, "choice")


def _numbered(record: Record, prefix: str) -> list[str]:
    """The columns `prefix1`, `prefix2` and so on. A row may leave the last ones empty."""
    values: list[str] = []
    while f"{prefix}{len(values) + 1}" in record:
        values.append(record.text(f"{prefix}{len(values) + 1}"))
    while values and not values[-1]:
        values.pop()
    if not all(values):
        raise record.error(f"{prefix}{values.index('') + 1} is empty")
    return values
