"""The data when some examples are held out of training: under `--folds` and under `--tune`."""

from dataclasses import replace

from .._contracts.errors import HarnessError
from .._contracts.knowledge import Entry, FromTask
from .._contracts.tasks import Example, Task
from .._data.load import Loaded
from .._data.splits import Fold, check_validation, hold_out, without_copies
from .inputs import Inputs, Once
from .request import Request, Tuning


class _Divided(Inputs):
    """A subclass gives other splits, and whatever is made from training examples follows them.

    So no validation set, auxiliary task or corpus of passages can have a held-out example.
    """

    def __init__(self, whole: Inputs) -> None:
        vars(self).update(vars(whole))  # What does not depend on the division is loaded once.
        self._whole, self._once_per_division = whole, Once()

    def knowledge(self, name: str) -> Loaded[Entry]:
        if isinstance(self.source(name).data, FromTask):
            return self._once_per_division(("knowledge", name), lambda: self._load_knowledge(name))
        return self._whole.knowledge(name)


class FoldInputs(_Divided):
    """The task's `train` split is the other folds, and its `dev` split is the scored fold."""

    def __init__(self, whole: Inputs, task: str, fold: Fold) -> None:
        super().__init__(whole)
        self._fold, self._task = fold, task

    def split(self, task: str, split: str) -> Loaded[Example]:
        if split == "train":
            return self._once_per_division(("train", task), lambda: self._training_split(task))
        is_scored = (task, split) == (self._task, "dev")
        return self._fold.scored if is_scored else self._whole.split(task, split)

    def _training_split(self, task: str) -> Loaded[Example]:
        if task == self._task:  # It need have no training split of its own.
            return self._fold.train
        split = self._whole.split(task, "train")
        # By content, since one data set can have two names, or be a part of another.
        has_own = "train" in self.task(self._task).splits
        if has_own and split.digest == self._whole.split(self._task, "train").digest:
            return self._fold.train
        return replace(split, items=without_copies(split.items, self._fold.scored.items))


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


class TuningInputs(_Divided):
    """Trials score held-out examples, and the table scores none of those."""

    def __init__(self, whole: Inputs, tuning: Tuning, scored: str) -> None:
        super().__init__(whole)
        self._tuning, self._scored = tuning, scored

    def split(self, task: str, split: str) -> Loaded[Example]:
        origin, is_trial = self._tuning.held_out.get(task), self._tuning.is_trial
        if origin and is_trial and split != "train":
            return self._divide(task)[1]
        divided = "train" if origin == "train" and is_trial else origin == "scored" and self._scored
        return self._divide(task)[0] if split == divided else self._whole.split(task, split)

    def _divide(self, task: str) -> tuple[Loaded[Example], Loaded[Example]]:
        """The rest, and the held-out examples. No label has any effect on the division."""

        def divide() -> tuple[Loaded[Example], Loaded[Example]]:
            split = scored = self._whole.split(task, self._scored)
            if self._tuning.held_out[task] == "train":
                split = self._whole.split(task, "train")
                split = replace(split, items=without_copies(split.items, scored.items))
            rest, held_out = hold_out(split)
            try:
                check_validation(held_out)
            except HarnessError as error:
                raise HarnessError(
                    f"{split.title} has {len(split.items):,} examples, and --tune needs about 90, "
                    "in order to hold 30 out. Give it more, or leave --tune out."
                ) from error
            return rest, held_out

        return self._once_per_division(("divided", task), divide)
