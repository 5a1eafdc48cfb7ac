"""`harness retrieve`."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from .._contracts.errors import HarnessError
from .._plugins.options import configure, parse_assignments, reject_unused
from .._plugins.registry import installed_plugins
from .._progress import ConsoleProgress
from .arguments import AsJson, Assignments, DataDir, DeviceKind, Knowledge, Plugins
from .tables import numbers_table

if TYPE_CHECKING:
    from .._run.hits import Hits
    from .._run.retrieval import Retrieval

_WORD_OR_MARK = re.compile(r"\w+|[^\w\s]")


def retrieve(
    task: Annotated[
        str | None, Option(metavar="NAME", help="Print statistics for each of its splits.")
    ] = None,
    text: Annotated[str | None, Option(help="Print what this text retrieves.")] = None,
    retriever: Annotated[str, Option(metavar="NAME")] = "window",
    knowledge: Knowledge = None,
    assignments: Assignments = None,
    top: Annotated[int, Option(metavar="N", min=1, help="Lines to show for --text.")] = 20,
    device: DeviceKind = None,
    plugin: Plugins = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Show how much knowledge a task retrieves, or what a text does."""
    from .._contracts.tasks import Task
    from .._plan.inputs import Inputs
    from .._run.retrieval import Retrieval

    if task is None and text is None:
        raise HarnessError('Give --task NAME for statistics, or --text "..." for its hits.')
    registry, progress = installed_plugins(plugin), ConsoleProgress()
    options = parse_assignments(assignments or ())
    configured = configure(registry.retrievers, retriever, options)
    reject_unused(options, [configured.name])
    inputs = Inputs(registry, data_dir, progress, download=True)
    definition = inputs.task(task) if task else None
    name = knowledge or (definition or Task).knowledge
    source = inputs.knowledge(name)
    for model in configured.models:
        inputs.fetch(model)
    retrieval = Retrieval(configured, source, progress, _device_kind(device))

    report: dict[str, Any] = {"retriever": configured.label, "knowledge": name}
    report |= {"entries": len(source.items), "dropped": source.dropped}
    if text is not None:
        report["hits"] = _hits(retrieval, text)
    elif task and definition:
        report["splits"] = {}
        for split, loaded in inputs.available_splits(task).items():
            hits = retrieval.hits([example.query for example in loaded.items], loaded.title)
            report["splits"][split] = _statistics(hits, retrieval)

    if as_json:
        print(json.dumps(report, indent=1))
    else:
        print(f"{configured.label} over {source.title}: {source.describe('entries')}\n")
        print(_hits_table(report["hits"], top) if text is not None else _table(report["splits"]))


def _device_kind(asked: str | None) -> str | None:
    if asked in (None, "auto"):  # Left to the retriever, since most need no torch.
        return None
    from .._training.device import choose_device

    return choose_device(str(asked), "fp32").kind


def _hits(retrieval: Retrieval, text: str) -> list[dict[str, Any]]:
    return [
        {
            "score": round(hit.score, 4),
            "matched": hit.span and text[slice(*hit.span)],
            "key": retrieval.entries[hit.entry].key,
            "text": retrieval.entries[hit.entry].text,
        }
        for hit in retrieval.search([text], "the text").best(0, text, seed=0, cap=None)
    ]


def _statistics(hits: Hits, retrieval: Retrieval) -> dict[str, Any]:
    """Those of the OK-Transformer paper's Table 8, before any cap."""
    import numpy as np

    counts = np.diff(hits.bounds)
    entries, uses = np.unique(hits.entries, return_counts=True)
    lengths = [len(_WORD_OR_MARK.findall(retrieval.entries[entry].text)) for entry in entries]
    return {
        "examples": len(counts),
        "matched_ratio": float(np.mean(counts > 0)),
        "mean_retrieved": float(counts[counts > 0].mean()) if lengths else 0.0,
        "mean_length": float(np.average(lengths, weights=uses)) if lengths else 0.0,
        "distinct_descriptions": len(entries),
    }


def _table(splits: dict[str, dict[str, Any]]) -> str:
    lines = {
        "Examples": "{examples:,}",
        "Matched ratio": "{matched_ratio:.1%}",
        "Descriptions per matched example": "{mean_retrieved:.2f}",
        "Words and marks per description": "{mean_length:.2f}",
        "Distinct descriptions": "{distinct_descriptions:,}",
    }
    rows = [
        [title, *(template.format(**split) for split in splits.values())]
        for title, template in lines.items()
    ]
    return numbers_table(["", *splits], rows)


def _hits_table(hits: list[dict[str, Any]], top: int) -> str:
    from tabulate import tabulate

    if not hits:
        return "Nothing matched."
    rows = [[f"{hit['score']:.3g}", hit["matched"] or "", hit["text"]] for hit in hits[:top]]
    table = tabulate(rows, ["Score", "Matched", "Description"], disable_numparse=True)
    more = f"\n... and {len(hits) - top:,} more; raise --top or use --json."
    return table + (more if len(hits) > top else "")
