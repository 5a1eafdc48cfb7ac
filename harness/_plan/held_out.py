"""The data under `--tune`: trials score held-out examples, and the table scores none of those."""

from dataclasses import replace

from .._contracts.errors import HarnessError
from .._contracts.knowledge import Entry, FromTask
from .._contracts.tasks import Example
from .._data.load import Loaded
from .._data.splits import check_validation, hold_out, without_copies
from .inputs import Inputs, Once
from .request import Tuning


class HeldOutInputs(Inputs):
    def __init__(self, inputs: Inputs, tuning: Tuning, scored: str) -> None:
        vars(self).update(vars(inputs))  # What does not depend on the division is loaded once.
        self._whole, self._tuning, self._scored = inputs, tuning, scored
        self._once_per_fold, self._divided = Once(), Once()

    def split(self, task: str, split: str) -> Loaded[Example]:
        origin, is_trial = self._tuning.held_out.get(task), self._tuning.is_trial
        if origin and is_trial and split != "train":
            return self._divide(task)[1]
        divided = "train" if origin == "train" and is_trial else origin == "scored" and self._scored
        return self._divide(task)[0] if split == divided else self._whole.split(task, split)

    def knowledge(self, name: str) -> Loaded[Entry]:
        if isinstance(self.source(name).data, FromTask):
            return self._once_per_fold(("knowledge", name), lambda: self._load_knowledge(name))
        return self._whole.knowledge(name)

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

        return self._divided(task, divide)
