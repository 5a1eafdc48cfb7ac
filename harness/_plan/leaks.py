"""Keeps scored examples and passages out of all that is trained on."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import regex
from numpy.typing import NDArray

from .._contracts.hashing import digest
from .._contracts.stages import MaskedLM, Pretraining
from .._contracts.tasks import Example
from .._data.copies import content, plain, without_copies
from .._data.load import Loaded
from .._store.memos import MANY, remembered
from .._training.corpus import sentences

REPEATS = "repeats a scored or validation example"
"""The reason under which a training set counts the rows that it left out."""

_NOT_A_LETTER = regex.compile(r"[^\p{L}\p{M}\p{N}]+")
_UNSPACED_ENDS = re.compile("[\u3002\uff01\uff1f\u0964]")
# Shorter sentences, such as "It was fun.", recur by chance.
_DISTINCTIVE_LENGTH = 20


def without_repeats(
    train: Loaded[Example], unseen: Sequence[Example], *, same_task: bool
) -> Loaded[Example]:
    """Without copies of `unseen` and, for another task's data, without their passages.

    A task's own splits may ask different questions about one text.
    """
    kept = without_copies(train.items, unseen)
    if not same_task:
        repeating = find_repeating([e.text for e in kept], {e.text for e in unseen})
        kept = [example for index, example in enumerate(kept) if index not in repeating]
    if not (count := len(train.items) - len(kept)):
        return train
    earlier = train.dropped.get(REPEATS, 0)
    return replace(train, items=kept, dropped={**train.dropped, REPEATS: earlier + count})


def without_passages(
    stage: MaskedLM | Pretraining, unseen: Sequence[Example]
) -> tuple[MaskedLM | Pretraining, int]:
    """The stage without texts that repeat the examples' passages, and how many those were.

    Gold facts stay, since a task that names them is about learning them.
    """
    texts = stage.texts if isinstance(stage, MaskedLM) else [e.query for e in stage.examples]
    gold = {plain(fact) for example in unseen for fact in example.facts}
    repeating = find_repeating(texts, {example.text for example in unseen})
    if not (repeating := {index for index in repeating if plain(texts[index]) not in gold}):
        return stage, 0
    kept = [index for index in range(len(texts)) if index not in repeating]
    if isinstance(stage, Pretraining):
        return replace(stage, examples=[stage.examples[i] for i in kept]), len(repeating)
    spans = [stage.spans[i] for i in kept] if len(stage.spans) == len(texts) else stage.spans
    return replace(stage, texts=[texts[i] for i in kept], spans=spans), len(repeating)


def count_repeats(scored: Iterable[Example], training: Iterable[Example]) -> int:
    known = set(map(content, training))
    return sum(content(example) in known for example in scored)


def find_repeating(texts: Sequence[str], passages: Collection[str]) -> set[int]:
    """The texts with a sentence of a passage, if together they have half of that passage.

    Copies of a passage differ in spacing, case, the odd spelling and what is appended to them.
    """

    def find() -> list[int]:
        owners, hashes = _index(tuple(texts))
        wanted = [hash(sentence) for passage in passages for sentence in _letters(passage)]
        suspects = {i: _letters(texts[i]) for i in owners[np.isin(hashes, wanted)].tolist()}
        known = {sentence for parts in suspects.values() for sentence in parts}
        repeated = {sentence for passage in passages for sentence in _shared(passage, known)}
        return [index for index, parts in suspects.items() if not repeated.isdisjoint(parts)]

    if len(texts) < MANY:
        return set(find())
    return set(remembered(["leak", digest(list(texts)), digest(sorted(passages))], None, find))


@lru_cache(maxsize=1)
def _index(texts: tuple[str, ...]) -> NDArray[Any]:
    """Each sentence's text and hash. Every fold searches the same large corpus."""
    pairs = ((i, hash(sentence)) for i, text in enumerate(texts) for sentence in _letters(text))
    return np.fromiter(pairs, np.dtype((np.int64, 2))).T


def _shared(passage: str, known: Collection[str]) -> list[str]:
    """The passage's sentences that are known, if those have half or more of its letters."""
    parts = _letters(passage)
    distinctive = [part for part in parts if len(part) >= _DISTINCTIVE_LENGTH] or parts
    shared = [sentence for sentence in distinctive if sentence in known]
    least = max(_DISTINCTIVE_LENGTH, sum(map(len, distinctive)) / 2)
    return shared if sum(map(len, shared)) >= least else []


def quotes(texts: Sequence[str], example: Example) -> bool:
    """Whether one of the texts has the example's own, as its sentences or inside a longer one."""
    parts = [_letters(text) for text in texts]
    letters = "".join(_letters(example.text)) if texts else ""
    # A question that its answer completes, as in "The sun is a source of", begins many a fact.
    is_complete = example.pair or not example.choices or example.text.rstrip()[-1:] in ".?!"
    if len(letters) < _DISTINCTIVE_LENGTH:
        return False
    if is_complete and any(letters in "".join(own) for own in parts):
        return True
    return bool(_shared(example.text, {sentence for own in parts for sentence in own}))


def _letters(text: str) -> list[str]:
    parts = (part for each in sentences(text) for part in _UNSPACED_ENDS.split(each))
    letters = (_NOT_A_LETTER.sub("", unicodedata.normalize("NFKC", part)) for part in parts)
    return [sentence.casefold() for sentence in letters if sentence]
