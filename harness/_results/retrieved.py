"""What a run's scored examples were given, and how much of their gold facts that was."""

from .._data.facts import gold_ranks, recall
from .._plan.run import Run
from .store import Result


def retrieved_texts(run: Run, result: Result, index: int) -> list[str]:
    """As the model saw them. If each candidate retrieved its own, they are the right one's."""
    example, source = run.scored.items[index], run.knowledge
    if not result.retrieved:
        return []
    query = int(example.label or 0) if len(result.retrieved[index]) > 1 else 0
    texts = [
        source.items[entry].text if source else example.facts[entry]
        for entry in result.retrieved[index][query]
    ]
    for which, place, characters in result.cut_entries[index] if result.cut_entries else ():
        if which == query:
            texts[place] = texts[place][:characters]
    return texts


def run_recall(run: Run, result: Result) -> float | None:
    """None without gold facts or a retriever. A fact that was cut short is not recalled."""
    examples, injector = run.scored.items, run.cell.method.retrieving
    if not (injector and run.knowledge and any(example.facts for example in examples)):
        return None
    ranks = [gold_ranks(e, retrieved_texts(run, result, i)) for i, e in enumerate(examples)]
    return round(recall(ranks, injector.max_knowledge), 6)
