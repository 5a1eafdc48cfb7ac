"""`harness data show` and `harness data fetch`."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from .._contracts.errors import Caveat, unknown
from .._contracts.knowledge import Entry
from .._contracts.tasks import Example, Task
from .._data.load import Loaded, split_notes
from .._data.own.files import has_questions, has_task
from .._data.own.naming import GENERATED, POOL
from .._plan.inputs import Inputs
from .._plugins.registry import Registry, installed_plugins
from .._progress import ConsoleProgress
from .arguments import AsJson, DataDir, Plugins

app = Typer(no_args_is_help=True, help="Inspect or download a data set.")

_FIRST = 3

Name = Annotated[str, Argument(metavar="NAME", help="A task or a knowledge source, or its path.")]


@app.command()
def show(
    name: Name,
    first: Annotated[
        int, Option(metavar="N", min=0, help="Examples or entries to print.")
    ] = _FIRST,
    plugin: Plugins = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Count what is on this machine, and print its first examples as a model will get them."""
    _report(installed_plugins(plugin), name, data_dir, first, as_json, download=False)


@app.command()
def fetch(
    name: Name, plugin: Plugins = None, data_dir: DataDir = None, as_json: AsJson = False
) -> None:
    """Download what is not on this machine into the cache."""
    _report(installed_plugins(plugin), name, data_dir, _FIRST, as_json, download=True)


def _report(
    registry: Registry,
    name: str,
    data_dir: Path | None,
    first: int,
    as_json: bool,
    *,
    download: bool,
) -> None:
    inputs = Inputs(registry, data_dir, ConsoleProgress(), download=download)
    is_source = _is_source(name, inputs)
    if name in registry.tasks or inputs.generated(name) or (inputs.is_own(name) and not is_source):
        task = inputs.task(name)
        splits = (
            {split: inputs.split(name, split) for split in task.splits}
            if download and not inputs.is_own(name)
            else inputs.available_splits(name)
        )
        report, lines = _task_report(name, task, splits, first)
    elif is_source:
        source = inputs.knowledge(name)
        report = {"knowledge": name, "entries": len(source.items), **_size(source)}
        report["first"] = [
            {"key": "", **dict(entry_lines(entry))} for entry in source.items[:first]
        ]
        lines = [f"{source.title}: {source.describe('entries')}"]
        lines += [line for entry in source.items[:first] for line in block(entry_lines(entry))]
    else:
        raise unknown("task or knowledge source", name, {*registry.tasks, *registry.knowledge})
    print(json.dumps(report, indent=1) if as_json else "\n".join(lines))


def _is_source(name: str, inputs: Inputs) -> bool:
    """A file or a folder may also be a task."""
    if name in inputs.registry.knowledge or name.startswith((POOL, GENERATED)):
        return True
    path = Path(name).expanduser()
    if path.is_dir():
        return not has_task(path)
    return path.is_file() and not has_questions(path)


def _task_report(
    name: str, task: Task, splits: dict[str, Loaded[Example]], first: int
) -> tuple[dict[str, Any], list[str]]:
    warnings = [caveat.text for caveat in task.caveats]
    summaries, lines = {}, [f"{task.title}: {task.shape}, scored by {'/'.join(task.metrics)}"]
    lines += [str(note) for note in (task.note, *task.caveats) if note]
    for split, loaded in splits.items():
        counts = Counter(example.label for example in loaded.items)
        labels = {label: counts[index] for index, label in enumerate(task.labels)}
        groups = Counter(example.group for example in loaded.items if example.group)
        clusters = len({example.cluster for example in loaded.items} - {None})
        summaries[split] = {"examples": len(loaded.items), "labels": labels, "groups": groups}
        summaries[split] |= {"clusters": clusters or None, **_size(loaded)}
        with_facts = summaries[split]["with_facts"] = sum(bool(e.facts) for e in loaded.items)
        lines += ["", f"{split}: {loaded.describe('examples')}"]
        lines += [f"  {kind}: {number:,}" for kind, number in [*labels.items(), *groups.items()]]
        lines += [f"  clusters (passages, twins): {clusters:,}"] if clusters else []
        lines += [f"  with gold facts: {with_facts:,}"] if with_facts else []
        notes = [] if split == "train" else list(split_notes(task, loaded))
        warnings += [note.text for note in notes if isinstance(note, Caveat)]
        lines += [f"  {note}" for note in notes]
        summaries[split]["first"] = [example_fields(e, task) for e in loaded.items[:first]]
        lines += [
            line for e in loaded.items[:first] for line in block(list(example_lines(e, task)))
        ]
    report = {"task": name, "shape": task.shape, "metrics": task.metrics, "splits": summaries}
    missing = [split for split in task.splits if split not in splits]
    return report | {"missing": missing, "warnings": warnings}, lines


def _size(data: Loaded[Any]) -> dict[str, Any]:
    return {"rows": data.rows, "official_rows": data.official_rows, "dropped": data.dropped}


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
        "answer": names[int(label or 0)] if names else " / ".join(example.answers) or label,
        **({"answers": example.answers} if example.answers else {}),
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
    parts = {"key": entry.key, "text": entry.text, "source": getattr(entry, "source", "")}
    return [(name, value) for name, value in parts.items() if value or name == "text"]


def block(lines: Sequence[tuple[str, str]]) -> list[str]:
    width = max(len(name) for name, _ in lines) + 1
    return ["", *(f"  {name + ':':{width}} {_one_line(value)}" for name, value in lines)]


def _one_line(text: str) -> str:
    """A line break or an escape code in the data is shown, and not obeyed."""
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST // 2]} [...] {text[-_LONGEST // 2 :]}"
    return "".join(c if c.isprintable() or c == "\xa0" else repr(c)[1:-1] for c in text)
