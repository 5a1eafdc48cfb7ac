"""The first examples or entries of a data set, as `harness data show` prints them."""

from collections.abc import Iterator, Sequence
from typing import Any

from .._contracts.knowledge import Entry
from .._contracts.tasks import Example, Task

_LONGEST = 400


def example_fields(example: Example, task: Task) -> dict[str, Any]:
    """What a model gets of the example, and its right answer."""
    names, label = task.labels or example.choices, example.label
    return {
        "text": example.text,
        "pair": example.pair,
        "blank": example.blank,
        "choices": example.choices,
        "label": label,
        "answer": names[int(label or 0)] if names else label,
        "facts": example.facts,
    }


def example_lines(example: Example, task: Task) -> Iterator[tuple[str, str]]:
    start, end = example.blank or (0, 0)
    text = example.text
    yield "text", f"{text[:start]}[{text[start:end]}]{text[end:]}" if example.blank else text
    if example.pair is not None:
        yield "pair", example.pair
    for number, choice in enumerate(example.choices, start=1):
        yield f"candidate {number}", choice
    place = f" (candidate {int(example.label or 0) + 1})" if example.choices else ""
    yield "answer", f"{example_fields(example, task)['answer']}{place}"
    yield from (("gold fact", fact) for fact in example.facts)


def entry_lines(entry: Entry) -> list[tuple[str, str]]:
    return [*([("key", entry.key)] if entry.key else []), ("text", entry.text)]


def block(lines: Sequence[tuple[str, str]]) -> list[str]:
    width = max(len(name) for name, _ in lines) + 1
    return ["", *(f"  {name + ':':{width}} {_one_line(value)}" for name, value in lines)]


def _one_line(text: str) -> str:
    """A line break or an escape code in the data is shown, and not obeyed."""
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST // 2]} [...] {text[-_LONGEST // 2 :]}"
    return "".join(c if c.isprintable() or c == "\xa0" else repr(c)[1:-1] for c in text)
