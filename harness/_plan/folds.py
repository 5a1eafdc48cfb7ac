"""`--folds`: which tasks allow it, and the inputs as one round of it sees them."""

from dataclasses import replace

from .._contracts.errors import HarnessError
from .._contracts.knowledge import Entry, FromTask
from .._contracts.tasks import Example, Task
from .._data.copies import without_copies
from .._data.folds import Fold
from .._data.load import Loaded
from .inputs import Inputs, Once
from .request import Request


def check_folds(request: Request, task: Task, *, own_training: bool, generated: bool) -> None:
    if request.select == "dev" or request.score_on != "dev":
        flag = "--select dev" if request.select == "dev" else f"--score-on {request.score_on}"
        raise HarnessError(
            f"--folds scores every labelled example, so no split is left for {flag}. Drop one of "
            "them. A grid is chosen on rows that are held out from each fold's training set."
        )
    if not own_training:
        raise HarnessError(
            f"--folds trains on the examples that it scores, in turn, but {task.title} is trained "
            "on another task. Leave out --folds, or any --train-on."
        )
    if generated:
        raise HarnessError(
            f"{task.title} makes its scored examples unlike its training examples on purpose, and "
            "--folds would mix them. Leave it out, and let the task make more examples."
        )


class FoldInputs(Inputs):
    """Here the task's `train` split is the other folds, and its `dev` split is the scored fold.

    So whatever is made from training examples, such as a validation set, an injector's auxiliary
    task or a corpus of passages, cannot have a scored one.
    """

    def __init__(self, inputs: Inputs, task: str, fold: Fold) -> None:
        vars(self).update(vars(inputs))  # What does not depend on the fold is still loaded once.
        self._fold, self._task, self._whole = fold, task, inputs
        self._once_per_fold = Once()

    def split(self, task: str, split: str) -> Loaded[Example]:
        if split == "train":
            return self._once_per_fold(("train", task), lambda: self._training_split(task))
        is_scored = (task, split) == (self._task, "dev")
        return self._fold.scored if is_scored else self._whole.split(task, split)

    def knowledge(self, name: str) -> Loaded[Entry]:
        if isinstance(self.source(name).data, FromTask):
            return self._once_per_fold(("knowledge", name), lambda: self._load_knowledge(name))
        return self._whole.knowledge(name)

    def _training_split(self, task: str) -> Loaded[Example]:
        split = self._whole.split(task, "train")
        # By content, since one data set can have two names, or be a part of another.
        if split.digest == self._whole.split(self._task, "train").digest:
            return self._fold.train
        return replace(split, items=without_copies(split.items, self._fold.scored.items))
