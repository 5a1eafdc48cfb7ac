"""Gold facts: pooling them, and recognising them among a source's entries."""

import unicodedata
from collections.abc import Iterable, Sequence
from statistics import fmean

import regex

from .._contracts.answers import match
from .._contracts.knowledge import Entry
from .._contracts.tasks import Example

_WORD = regex.compile(r"\w+")  # Unlike re's, its words include vowel signs.


def _words(text: str) -> str:
    """Copies of one fact differ in case, spacing and punctuation."""
    return " ".join(_WORD.findall(unicodedata.normalize("NFC", text).casefold()))


def pool_facts(examples: Iterable[Example]) -> list[Entry]:
    """Each distinct fact once. They are sorted, so that their order says nothing of the splits."""
    spellings = sorted({(_words(fact), fact) for example in examples for fact in example.facts})
    return [Entry(fact) for fact in dict(spellings).values()]


def gold_ranks(example: Example, found: Sequence[str]) -> list[float]:
    """Where each of its distinct gold facts first stands in `found`, from 1. Infinity if absent."""
    ranks = {_words(text): rank for rank, text in reversed(list(enumerate(found, start=1)))}
    return [ranks.get(fact, float("inf")) for fact in dict.fromkeys(map(_words, example.facts))]


def answer_ranks(example: Example, found: Sequence[str]) -> list[float]:
    """In place of `gold_ranks`: where the first text stands that has one of its answers."""
    ranks = (rank for rank, text in enumerate(found, start=1) if match(example.answers, text))
    return [next(ranks, float("inf"))]


def recalls_answers(examples: Sequence[Example], facts_in_source: float | None) -> bool:
    """Also where there are gold passages, if the source divides its text in another way."""
    return bool(examples[0].answers) and (facts_in_source or 0) < 0.5


def recall(ranks: Sequence[Sequence[float]], k: int) -> float:
    """The share of an example's gold facts in the top k, averaged over those that have any."""
    return fmean(fmean(rank <= k for rank in example) for example in ranks if example)


def mean_reciprocal_rank(ranks: Sequence[Sequence[float]]) -> float:
    """Of each example's first gold fact."""
    return fmean(1 / min(example) for example in ranks if example)


def share_in_source(examples: Sequence[Example], entries: Sequence[Entry]) -> float | None:
    """The recall of the whole source. None if the examples have no gold facts."""
    gold = [set(map(_words, example.facts)) for example in examples if example.facts]
    if not gold:
        return None
    known = {_words(entry.text) for entry in entries}
    return fmean(len(facts & known) / len(facts) for facts in gold)
