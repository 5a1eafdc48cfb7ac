"""Statistics of what a split retrieves, before any injector's cap."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._contracts.knowledge import Entry
from .._contracts.tasks import Example
from .._data.facts import gold_ranks, mean_reciprocal_rank, recall, share_in_source
from .._data.load import Loaded
from .._run.hits import Hits
from .._run.lookup import queries_of
from .._run.retrieval import Retrieval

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
    if (share := share_in_source(split.items, retrieval.entries)) is None:
        return statistics

    ranks, first = [], 0
    for example, own_queries in zip(split.items, asked, strict=True):
        # Gold facts support the right answer, so it is that candidate's query that must find them.
        index = first + (int(example.label or 0) if len(own_queries) > 1 else 0)
        best = hits.best(index, queries[index], seed=0, cap=None)
        ranks.append(gold_ranks(example, [retrieval.entries[hit.entry].text for hit in best]))
        first += len(own_queries)
    # Recall at a depth that the retriever never reaches would be that of a smaller one.
    depth = max(1, int(np.diff(hits.bounds).max()))
    cutoffs = sorted({min(k, depth) for k in CUTOFFS})
    return statistics | {
        "facts_in_source": share,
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
