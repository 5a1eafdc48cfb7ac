"""What every task must do. The checks read its real data, and skip if that is absent."""

from unittest import SkipTest

from .._contracts.tasks import ANSWERED_IN_WORDS, Example, Shape, Task
from .._data.load import load_split
from .._data.locate import Locator
from .._plan.inputs import Inputs
from .._plan.leaks import count_repeats
from .._progress import Progress
from .sandbox import Sandbox, require


def _task(sandbox: Sandbox, name: str) -> Task:
    return Inputs(sandbox.registry, None, Progress(), download=False).task(name)


def _read(sandbox: Sandbox, name: str, split: str) -> list[Example]:
    task = _task(sandbox, name)
    if split == "train" and split not in task.splits:
        raise SkipTest("It has no training split.")
    return list(load_split(task, split, Locator(None, Progress(), download=False)).items)


def readable(sandbox: Sandbox, spec: str) -> None:
    task = _task(sandbox, spec)
    require("dev" in task.splits, "Call the split that is scored `dev`.")
    require(
        "train" in task.splits or task.train_on or task.shape in ANSWERED_IN_WORDS,
        "Give it a `train` split, or name a task to train on in `train_on`.",
    )
    for split in task.splits:
        examples = _read(sandbox, spec, split)
        require(
            all(isinstance(example.text, str) and example.query.strip() for example in examples),
            f"An example of {split} has no text. Fix its reader, or yield Dropped for it.",
        )


def stable(sandbox: Sandbox, spec: str) -> None:
    for split in _task(sandbox, spec).splits:
        require(
            _read(sandbox, spec, split) == _read(sandbox, spec, split),
            f"Read twice, {split} differs, so no stored run would be reused. Seed any shuffle, and "
            "make a new iterator for each reading.",
        )


def labels(sandbox: Sandbox, spec: str) -> None:
    task, scored = (
        _task(sandbox, spec),
        {example.answers or example.label for example in _read(sandbox, spec, "dev")},
    )
    require(len(scored) > 1, "All of dev has one label. Check the column that the reader takes.")
    if task.shape is Shape.CLASSIFICATION and "train" in task.splits:
        unseen = scored - {example.label for example in _read(sandbox, spec, "train")}
        names = [name for number, name in enumerate(task.labels) if number in unseen]
        require(not unseen, f"train has no {', '.join(names)}, and dev has. Map both splits alike.")


def apart(sandbox: Sandbox, spec: str) -> None:
    dev = _read(sandbox, spec, "dev")
    repeats = count_repeats(dev, _read(sandbox, spec, "train"))
    # Real data sets have a few, which training leaves out.
    require(
        repeats <= len(dev) / 4,
        f"{repeats:,} of dev's {len(dev):,} examples are in train. Check each split's files.",
    )


def trains(sandbox: Sandbox, spec: str) -> None:
    task = _task(sandbox, spec)
    sandbox.train("none", task.shape, task=(task, _read(sandbox, spec, "dev")[:12])).scores()


CHECKS = {
    "its splits can be read": readable,
    "they are the same every time": stable,
    "the labels vary, and training has them all": labels,
    "dev is not in train": apart,
    "the baseline trains on its examples": trains,
}
