"""Counts what tokenising and truncating lose of the scored examples."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest

from .._contracts.nn.tokenizer import Tokenizer
from .._contracts.tasks import Example
from .._model.examples import Encoded


def unknown_share(examples: Sequence[Example], tokenizer: Tokenizer) -> float:
    """The share of the examples' tokens that are the unknown token."""
    texts = [text for e in examples for text in (e.text, e.pair, *e.choices) if text]
    tokens = tokenizer.encode(texts)
    return sum(ids.count(tokenizer.unknown_id) for ids in tokens) / max(1, sum(map(len, tokens)))


def count_made_equal(
    examples: Sequence[Example], encoded: Sequence[Encoded], tokenizer: Tokenizer
) -> dict[str, int]:
    """The examples that the model cannot tell apart although their texts differ, by cause.

    With candidates, it is two candidates of one example. Without, it is two examples.
    """
    counts, texts_of = Counter[str](), defaultdict[object, set[object]](set)
    for example, item in zip(examples, encoded, strict=True):
        if not example.choices:
            texts_of[item.rows].add(tuple(tokenizer.encode([example.text, example.pair or ""])))
            continue
        inputs = len(set(zip_longest(item.rows, item.targets)))
        tokenised = len(set(tokenizer.encode(example.choices)))
        counts["truncation"] += item.truncated and inputs < tokenised
        counts["tokenizer"] += tokenised < len(set(example.choices))
    counts["truncation"] += sum(len(texts_of[item.rows]) > 1 for item in encoded)
    return dict(+counts)
