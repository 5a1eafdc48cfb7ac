"""What a run's scored examples were given, and how much of their gold facts that was."""

from .._data.facts import gold_ranks, recall
from .._plan.run import Run
from .._store.results import Result


def retrieved_texts(run: Run, result: Result, index: int) -> list[str]:
    """Of one scored example. If each candidate retrieved its own, they are the right one's."""
    if run.data.knowledge is None:
        return []
    if result.retrieved:
        lists = result.retrieved[index]
        entries = lists[int(run.data.scored.items[index].label or 0) if len(lists) > 1 else 0]
    else:
        entries = result.first_retrieved[index] if result.first_retrieved else ()
    return [run.data.knowledge.items[entry].text for entry in entries]


def run_recall(run: Run, result: Result) -> float | None:
    """None without gold facts or a retriever, and for a result that lacks some of its entries."""
    examples, injector = run.data.scored.items, run.cell.method.retrieving
    if not (injector and result.retrieved and any(example.facts for example in examples)):
        return None
    ranks = [gold_ranks(e, retrieved_texts(run, result, i)) for i, e in enumerate(examples)]
    return round(recall(ranks, injector.max_knowledge), 6)
