"""Reads a folder's train, dev and test files as a task."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ..._contracts.caveats import Caveat
from ..._contracts.data import Data, Files, Generated
from ..._contracts.errors import HarnessError
from ..._contracts.prompts import Prompt
from ..._contracts.records import Record
from ..._contracts.tasks import WITH_CANDIDATES, Shape, Task
from ..advice import UnsettledError, setting
from ..holdout import divide_clusters
from .answers import choose_answers
from .files import find_files, likely_label_files, unread_dev_files
from .labels import Labels, choose_labels
from .names import ANSWERS, LABELS
from .reader import Reader, find_blank, read_rows, read_text, skip_rows
from .roles import Roles, choose_roles
from .spec import FILE, SPLITS, Spec

_METRICS = {Shape.REGRESSION: ("pearson", "spearman")}
_DEV_SHARE = 0.2


def folder_task(folder: Path, title: str, spec: Spec, advise: Callable[[], Any]) -> Task:
    """`advise` decorates what is read later, so that its errors too have settings to paste."""
    files, label_files = find_files(folder, spec)
    path = files["train"][0]
    records = read_rows(files["train"], label_files.get("train", ()), spec, header=None)
    has_label = any(name in records[0] for name in (spec.label or "label", *LABELS, *ANSWERS))
    if not (has_label or spec.label) and "train" in (beside := likely_label_files(folder, files)):
        raise UnsettledError(
            f"{path} has no column of labels, and {beside['train']} seems to hold them.",
            [setting("label_files", beside)],
        )
    roles = choose_roles(path, records, spec)
    records, skipped = skip_rows(path, records, roles.label, spec)
    reader = Reader(folder, roles, _labels(path, records, roles, spec), spec)
    train, title = reader.examples(path, records), spec.title or title

    splits = {
        split: Generated(partial(advise()(reader.split), paths, label_files.get(split, ())))
        for split, paths in files.items()
    }
    note = f"{title} is read as {reader.describe()}."
    doubts = [*roles.doubts, *reader.labels.doubts]
    if "dev" not in files:
        used = [file for paths in (*files.values(), *label_files.values()) for file in paths]
        if unread := unread_dev_files(folder, used):
            doubts.append(
                f"{unread[0]} is not read: to score it, name it as `files.dev` in {FILE}."
            )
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
        splits={split: Data(origins=(splits[split], other)) for split in SPLITS if split in splits},
        max_length=spec.max_length,
        prompt=_prompt(spec, shape),
        note="" if doubts else note,
        caveats=(Caveat(" ".join([note, *doubts]), "reading"),) if doubts else (),
    )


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
    if spec.shape and has_candidates != bool(roles.choices.columns):
        needs = "needs `choices`" if has_candidates else "takes no `choices`"
        raise HarnessError(f"{FILE} says {spec.shape}, which {needs}. Correct one or the other.")
    if not roles.choices.columns:
        if spec.label_is:
            raise HarnessError(
                f"`label_is` in {FILE} is for a task with candidates. Set `choices`."
            )
        return choose_labels(records, roles.label, spec)
    [first, *pair] = roles.texts
    blanks = not pair and all(find_blank(read_text(record, first)) for record in records)
    shape = spec.shape or (Shape.CLOZE if blanks else Shape.MULTIPLE_CHOICE)
    return choose_answers(path, records, roles.choices, roles.label, shape, spec)
