"""What every task must do. The checks read its real data, and skip if that is absent."""

from unittest import SkipTest

from .._contracts.tasks import Example, Shape
from .._data.load import load_split
from .._data.locate import Locator
from .._progress import Progress
from .._runs.leaks import count_repeats
from .sandbox import Sandbox, require


def _read(box: Sandbox, name: str, split: str) -> list[Example]:
    task = box.registry.tasks[name]
    if split == "train" and split not in task.splits:
        raise SkipTest("It has no training split.")
    return list(load_split(task, split, Locator(None, Progress(), download=False)).items)


def readable(box: Sandbox, spec: str) -> None:
    task = box.registry.tasks[spec]
    require("dev" in task.splits, "Call the split that is scored `dev`.")
    require(
        "train" in task.splits or task.train_on,
        "Give it a `train` split, or name a task to train on in `train_on`.",
    )
    for split in task.splits:
        examples = _read(box, spec, split)
        require(
            all(isinstance(one.text, str) and one.query.strip() for one in examples),
            f"An example of {split} has no text. Mend its reader, or yield Dropped for it.",
        )


def stable(box: Sandbox, spec: str) -> None:
    for split in box.registry.tasks[spec].splits:
        require(
            _read(box, spec, split) == _read(box, spec, split),
            f"Read twice, {split} differs, so no stored run would be reused. Seed any shuffle, and "
            "make a new iterator for each reading.",
        )


def labels(box: Sandbox, spec: str) -> None:
    task, scored = box.registry.tasks[spec], {one.label for one in _read(box, spec, "dev")}
    require(len(scored) > 1, "All of dev has one label. Check the column that the reader takes.")
    if task.shape is Shape.CLASSIFICATION and "train" in task.splits:
        unseen = scored - {one.label for one in _read(box, spec, "train")}
        names = [name for number, name in enumerate(task.labels) if number in unseen]
        require(not unseen, f"train has no {', '.join(names)}, and dev has. Map both splits alike.")


def apart(box: Sandbox, spec: str) -> None:
    dev = _read(box, spec, "dev")
    repeats = count_repeats(dev, _read(box, spec, "train"))
    # Real data sets have a few, of which the leaderboard warns.
    require(
        repeats <= len(dev) / 4,
        f"{repeats:,} of dev's {len(dev):,} examples are in train. Check each split's files.",
    )


def trains(box: Sandbox, spec: str) -> None:
    task = box.registry.tasks[spec]
    box.train("none", task.shape, task=(task, _read(box, spec, "dev")[:12])).scores()


CHECKS = {
    "its splits can be read": readable,
    "they are the same every time": stable,
    "the labels vary, and training has them all": labels,
    "dev is not in train": apart,
    "the baseline trains on its examples": trains,
}
