"""`harness retrieve`."""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from typer import Option

from .._contracts.errors import HarnessError, unknown
from .._contracts.knowledge import Entry, Passage
from .._contracts.tasks import WITH_CANDIDATES, Example, Task
from .._data.facts import (
    answer_ranks,
    gold_ranks,
    mean_reciprocal_rank,
    recall,
    recalls_answers,
    share_in_source,
)
from .._data.load import Loaded, composed
from .._plan.device import choose_device
from .._plan.inputs import FOR_DOCUMENTS, Inputs
from .._plan.wording import describe_unreachable
from .._plugins.options import configure, parse_assignments, reject_unused
from .._plugins.registry import installed_plugins
from .._progress import ConsoleProgress
from .._run.retrieval import Hits, Retrieval, queries_of
from .arguments import (
    AsJson,
    Assignments,
    DataDir,
    DeviceKind,
    Knowledge,
    Plugins,
    Query,
    numbers_table,
    text_table,
)


def retrieve(
    task: Annotated[
        str | None, Option(metavar="NAME", help="Print statistics for each of its splits.")
    ] = None,
    text: Annotated[str | None, Option(help="Print what this text retrieves.")] = None,
    retriever: Annotated[
        str | None, Option(metavar="NAME", help="[default: the task's own, or window]")
    ] = None,
    query: Query = None,
    knowledge: Knowledge = None,
    assignments: Assignments = None,
    top: Annotated[int, Option(metavar="N", min=1, help="Lines to show for --text.")] = 20,
    device: DeviceKind = None,
    plugin: Plugins = None,
    data_dir: DataDir = None,
    as_json: AsJson = False,
) -> None:
    """Show how much knowledge a task retrieves and its recall, or what a text retrieves."""
    if task is None and text is None:
        raise HarnessError('Give --task NAME for statistics, or --text "..." for its hits.')
    registry, progress = installed_plugins(plugin), ConsoleProgress()
    inputs = Inputs(registry, data_dir, progress, download=True)
    definition = inputs.task(task) if task else None
    if query not in (None, "example", "candidate"):
        raise unknown("--query", str(query), ["example", "candidate"])
    per_candidate = query == "candidate"
    if per_candidate and (text or not definition or definition.shape not in WITH_CANDIDATES):
        raise HarnessError("--query candidate needs a --task that has candidates, and no --text.")
    options = parse_assignments(assignments or ())
    usual = FOR_DOCUMENTS if inputs.has_documents(knowledge) else (definition or Task).retriever
    configured = configure(registry.retrievers, retriever or usual, options)
    reject_unused(options, [configured.typed_name])
    name = knowledge or (definition or Task).knowledge
    source = inputs.knowledge(name)
    for model in configured.models:
        inputs.fetch(model)
    retrieval = Retrieval(configured, source, progress, _device_kind(device))

    report: dict[str, Any] = {"retriever": configured.label, "knowledge": name}
    report |= {"entries": len(source.items), "dropped": source.dropped}
    report["unreachable"] = configured.plugin.unreachable(source.items)
    if text is not None:
        report["hits"] = _hits(retrieval, composed(text))
    elif task and definition:
        report["query"] = query or "example"
        report["splits"] = {
            split: split_statistics(loaded, retrieval, per_candidate=per_candidate)
            for split, loaded in inputs.available_splits(task).items()
        }

    if as_json:
        print(json.dumps(report, indent=1))
    else:
        print(f"{configured.label} over {source.title}: {source.describe('entries')}")
        print(*describe_unreachable(configured, source), "", sep="\n")
        print(_hits_table(report["hits"], top) if text is not None else _table(report))


def _device_kind(asked: str | None) -> str | None:
    if asked in (None, "auto"):  # Left to the retriever, since most need no torch.
        return None

    return choose_device(str(asked), "fp32").kind


def _hits(retrieval: Retrieval, text: str) -> list[dict[str, Any]]:
    return [
        {
            "score": round(hit.score, 4),
            "matched": hit.span and text[slice(*hit.span)],
            "key": retrieval.entries[hit.entry].key,
            "text": retrieval.entries[hit.entry].text,
        }
        | (
            {"source": entry.source}
            if isinstance(entry := retrieval.entries[hit.entry], Passage)
            else {}
        )
        for hit in retrieval.search([text], "the text").best(0, text, seed=0, cap=None)
    ]


def _table(report: dict[str, Any]) -> str:
    splits = report["splits"].values()
    lines = {
        "Examples": "{examples:,}",
        "Matched ratio": "{matched_ratio:.1%}",
        f"Descriptions per matched {report['query']}": "{mean_retrieved:.2f}",
        "Words and marks per description": "{mean_length:.2f}",
        "Distinct descriptions": "{distinct_descriptions:,}",
    }
    rows = [[title, *(line.format(**split) for split in splits)] for title, line in lines.items()]
    quality = list(map(_quality, splits))
    for title in dict.fromkeys(title for split in quality for title in split):
        rows.append([title, *(split.get(title, "–") for split in quality)])
    return numbers_table(["", *report["splits"]], rows)


def _quality(split: dict[str, Any]) -> dict[str, str]:
    """Nothing, for a split without gold facts."""
    if "recall" not in split:
        return {}
    share = split["facts_in_source"]
    kind = "Answer recall" if share is None else "Recall"
    return {
        **({} if share is None else {"Gold facts in the source": f"{share:.1%}"}),
        "MRR": f"{split['mrr']:.3f}",
        **{f"{kind} at {k}": f"{found:.1%}" for k, found in split["recall"].items()},
    }


def _hits_table(hits: list[dict[str, Any]], top: int) -> str:
    if not hits:
        return (
            "Nothing matched. bm25 needs a word in common with an entry, and window needs an "
            "entry's whole key in the text. To match inflected words outside English, set "
            "bm25.language. To match by meaning, use --retriever dense."
        )
    rows = [
        [f"{hit['score']:.3g}", hit.get("source", hit["matched"] or ""), hit["text"]]
        for hit in hits[:top]
    ]
    table = text_table(
        ["Score", "Source" if "source" in hits[0] else "Matched", "Description"], rows
    )
    more = f"\n... and {len(hits) - top:,} more; raise --top or use --json."
    return table + (more if len(hits) > top else "")


_WORD_OR_MARK = re.compile(r"\w+|[^\w\s]")
CUTOFFS = (1, 2, 4, 5, 8, 10, 20, 50)


def split_statistics(
    split: Loaded[Example], retrieval: Retrieval, *, per_candidate: bool
) -> dict[str, Any]:
    """The keys are those of `harness retrieve --json`."""
    asked = [queries_of(example, per_candidate=per_candidate) for example in split.items]
    queries = [query for example in asked for query in example]
    hits = retrieval.hits(queries, split.title)
    statistics = {
        "examples": len(asked),
        **_amount(hits, retrieval.entries),
    }
    share = share_in_source(split.items, retrieval.entries)
    if not (by_answer := recalls_answers(split.items, share)) and share is None:
        return statistics

    ranks, first = [], 0
    for example, own_queries in zip(split.items, asked, strict=True):
        # Gold facts support the right answer, so it is that candidate's query that must find them.
        index = first + (int(example.label or 0) if len(own_queries) > 1 else 0)
        best = hits.best(index, queries[index], seed=0, cap=None)
        texts = [retrieval.entries[hit.entry].text for hit in best]
        ranks.append((answer_ranks if by_answer else gold_ranks)(example, texts))
        first += len(own_queries)
    # Recall at a depth that the retriever never reaches would be that of a smaller one.
    depth = max(1, int(np.diff(hits.bounds).max()))
    cutoffs = sorted({min(k, depth) for k in CUTOFFS})
    return statistics | {
        "facts_in_source": None if by_answer else share,
        "recall": {str(k): recall(ranks, k) for k in cutoffs},
        "mrr": mean_reciprocal_rank(ranks),
    }


def _amount(hits: Hits, source: Sequence[Entry]) -> dict[str, Any]:
    """The figures of the OK-Transformer paper's Table 8."""
    counts = np.diff(hits.bounds)
    entries, uses = np.unique(hits.entries, return_counts=True)
    lengths = [len(_WORD_OR_MARK.findall(source[entry].text)) for entry in entries]
    return {
        "matched_ratio": float(np.mean(counts > 0)),
        "mean_retrieved": float(counts[counts > 0].mean()) if lengths else 0.0,
        "mean_length": float(np.average(lengths, weights=uses)) if lengths else 0.0,
        "distinct_descriptions": len(entries),
    }
