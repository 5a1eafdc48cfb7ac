"""What in a scored split would make any score on it misleading."""

from collections import Counter
from collections.abc import Iterator

from .._contracts.caveats import Caveat
from .._contracts.tasks import Example, Task
from .load import Loaded

_ONE_CLASS = 0.9
FEW = 0.01
"""A fault in a smaller share of the examples moves a score too little to mark it."""


def split_notes(task: Task, split: Loaded[Example]) -> Iterator[str | Caveat]:
    examples, total = split.items, len(split.items)
    if task.labels:
        [(label, count)] = Counter(example.label for example in examples).most_common(1)
        if count >= _ONE_CLASS * total:
            yield Caveat(
                f"Nearly all of {split.title} has one class: {count:,} of its {total:,} examples "
                f"are {task.labels[int(label or 0)]!r}. Always giving that answer has an "
                f"accuracy of {100 * count / total:.2f}.",
                "one-class",
            )
    if twice := sum(map(has_answer_twice, examples)):
        text = (
            f"{twice:,} of the {total:,} questions of {split.title} list their right answer twice. "
            "The two copies tie, and a tie counts as wrong."
        )
        yield text if twice < FEW * total else Caveat(text, "ties")


def has_answer_twice(example: Example) -> bool:
    choices = example.choices
    return bool(choices) and choices.count(choices[int(example.label or 0)]) > 1
