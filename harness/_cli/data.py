"""`harness data show` and `harness data fetch`."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Typer

from .._contracts.tasks import Example, Shape, Task
from .._errors import unknown
from .arguments import AsJson, DataDir, installed_plugins
from .progress import ConsoleProgress

if TYPE_CHECKING:
    from .._data.load import Loaded

app = Typer(no_args_is_help=True, help="Inspect or download a data set.")

Name = Annotated[str, Argument(metavar="NAME", help="A task or a knowledge source.")]


@app.command()
def show(name: Name, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Count the examples and labels that are on this machine."""
    _report(name, data_dir, as_json, download=False)


@app.command()
def fetch(name: Name, data_dir: DataDir = None, as_json: AsJson = False) -> None:
    """Download what is not on this machine into the cache."""
    _report(name, data_dir, as_json, download=True)


def _report(name: str, data_dir: Path | None, as_json: bool, *, download: bool) -> None:
    from .._runs.inputs import Inputs

    registry = installed_plugins()
    inputs = Inputs(registry, data_dir, ConsoleProgress(), download=download)
    report: dict[str, Any]
    if name in registry.tasks:
        task = registry.tasks[name]
        splits = (
            {split: inputs.split(name, split) for split in task.splits}
            if download
            else inputs.available_splits(name)
        )
        summaries = {split: _summary(task, loaded) for split, loaded in splits.items()}
        report = {"task": name, "shape": task.shape, "metrics": task.metrics, "splits": summaries}
        report["missing"] = [split for split in task.splits if split not in splits]
        lines = [f"{task.title}: {task.shape}, scored by {'/'.join(task.metrics)}"]
        for split, loaded in splits.items():
            lines += ["", f"{split}: {describe_size(loaded, 'examples')}"]
            lines += [f"  {label}: {n:,}" for label, n in summaries[split]["labels"].items()]
            lines += [f"  {loaded.items[0].query!r}"]
    elif name in registry.knowledge:
        source = inputs.knowledge(name)
        report = {"knowledge": name, "entries": len(source.items), **_size(source)}
        lines = [f"{source.title}: {describe_size(source, 'entries')}"]
        lines += [f"  {source.items[0].text[:200]!r}"]
    else:
        raise unknown("task or knowledge source", name, {*registry.tasks, *registry.knowledge})
    print(json.dumps(report, indent=1) if as_json else "\n".join(lines))


def _summary(task: Task, split: Loaded[Example]) -> dict[str, Any]:
    labels = {}
    if task.shape is Shape.CLASSIFICATION:
        counts = Counter(example.label for example in split.items)
        labels = {label: counts[index] for index, label in enumerate(task.labels)}
    return {"examples": len(split.items), "labels": labels, **_size(split)}


def _size(data: Loaded[Any]) -> dict[str, Any]:
    return {"rows": data.rows, "official_rows": data.official_rows, "dropped": data.dropped}


def describe_size(data: Loaded[Any], noun: str) -> str:
    reasons = ", ".join(f"{reason}: {number:,}" for reason, number in data.dropped.items())
    dropped = f" (dropped {reasons})" if reasons else ""
    return f"{len(data.items):,} {noun}{dropped}. {data.size_note or ''}".rstrip()
