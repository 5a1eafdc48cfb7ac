"""Keeps scored examples and passages out of all that is trained on."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import regex
from numpy.typing import NDArray

from .._contracts.answers import UNSPACED
from .._contracts.hashing import digest
from .._contracts.knowledge import Entry
from .._contracts.stages import Edit, MaskedLM, ModelStage, Pretraining, Question
from .._contracts.tasks import Example
from .._data.load import Loaded
from .._data.prepared import MANY, remembered
from .._data.splits import content, plain, sentences, without_copies

REPEATS = "repeats a scored or validation example"
"""The reason under which a training set counts the rows that it left out."""

_NOT_A_LETTER = regex.compile(r"[^\p{L}\p{M}\p{N}]+")
_ASCII_MARKS = {code: None for code in range(128) if not chr(code).isalnum()}
_UNSPACED_ENDS = re.compile("[\u3002\uff01\uff1f\u0964]")
# Shorter sentences, such as "It was fun.", recur by chance.
_DISTINCTIVE_LENGTH = 20
_SYLLABLE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
"""Each of these counts as two letters."""
_WORD = regex.compile(rf"{UNSPACED}|(?:(?!{UNSPACED})\w)+")
_LEAST_WORDS = 3
_WINDOW, _STRIDE = 12, 9
"""A text's windows at this stride include one within the start of any sentence that it has."""


def without_repeats(
    train: Loaded[Example], unseen: Sequence[Example], *, same_task: bool
) -> Loaded[Example]:
    """Without copies of `unseen` and, for another task's data, without their passages.

    A task's own splits may ask different questions about one text.
    """
    kept = without_copies(train.items, unseen)
    if not same_task:
        repeating = find_repeating([f"{e.text}\n{e.pair or ''}" for e in kept], _passages(unseen))
        kept = [example for index, example in enumerate(kept) if index not in repeating]
    if not (count := len(train.items) - len(kept)):
        return train
    earlier = train.dropped.get(REPEATS, 0)
    return replace(train, items=kept, dropped={**train.dropped, REPEATS: earlier + count})


def without_passages(stage: ModelStage, unseen: Sequence[Example]) -> tuple[ModelStage, int]:
    """The stage without texts that repeat the examples' passages, and how many those were.

    Gold facts stay, since a task that names them is about learning them.
    """
    gold, passages = {plain(fact) for e in unseen for fact in e.facts}, _passages(unseen)
    if isinstance(stage, Pretraining):
        texts: Sequence[str] = [
            "\n".join([e.query, *(fact for fact in e.facts if plain(fact) not in gold)])
            for e in stage.examples
        ]
    else:
        texts = _own_texts(stage)
    repeating = {i for i in find_repeating(texts, passages) if plain(texts[i]) not in gold}
    if not repeating:
        return stage, 0

    def kept(items: Sequence[Any]) -> list[Any]:
        return [item for index, item in enumerate(items) if index not in repeating]

    if isinstance(stage, Pretraining):
        return replace(stage, examples=kept(stage.examples)), len(repeating)
    if isinstance(stage, Edit):
        return replace(stage, knowledge=kept(stage.knowledge)), len(repeating)
    return replace(stage, texts=kept(texts), spans=kept(stage.spans)), len(repeating)


class Questions:
    """Finds scored questions in a text, whatever their length, case and punctuation."""

    def __init__(self, examples: Iterable[Example]) -> None:
        self._by_start: dict[tuple[str, ...], set[tuple[str, ...]]] = {}
        for example in (example for example in examples if example.answers):
            words = tuple(map(str.casefold, _WORD.findall(example.pair or example.text)))
            if len(words) >= _LEAST_WORDS:
                self._by_start.setdefault(words[:_LEAST_WORDS], set()).add(words)

    def removed_from(self, text: str) -> str:
        found = list(_WORD.finditer(text)) if self._by_start else []
        words, kept, end = tuple(word[0].casefold() for word in found), list[str](), 0
        for start, word in enumerate(found):
            for asked in self._by_start.get(words[start : start + _LEAST_WORDS], ()):
                if words[start : start + len(asked)] == asked:
                    kept.append(text[end : word.start()])
                    end = max(end, found[start + len(asked) - 1].end())
        return "".join([*kept, text[end:]])


def without_questions(stage: ModelStage, unseen: Sequence[Example]) -> tuple[ModelStage, int]:
    """The stage without the scored questions that its texts quote, and how many texts did.

    The rest of such a text stays. In an FAQ, it is the knowledge that retrieval gets too.
    """
    if isinstance(stage, Edit) or not any(example.answers for example in unseen):
        return stage, 0
    clean = Questions(unseen).removed_from
    if isinstance(stage, Pretraining):
        examples = [
            replace(e, facts=tuple(map(clean, e.facts)))
            for e in stage.examples
            if clean(e.query) == e.query
        ]
        return replace(stage, examples=examples), len({*stage.examples} - {*examples})
    if stage.spans:
        return stage, 0
    texts = list(map(clean, stage.texts))
    return replace(stage, texts=texts), sum(map(str.__ne__, texts, stage.texts))


Made = TypeVar("Made", Entry, str | Question)


def unscored(items: Sequence[Made], unseen: Sequence[Example], *, passages: bool) -> list[Made]:
    """What a writer reads or writes, without the scored questions and, if asked, their passages.

    A question that equals a scored one goes whole, with its answer.
    """
    questions, gold = Questions(unseen), {plain(fact) for e in unseen for fact in e.facts}
    kept, texts = list[Any](), list[str]()
    for item in items:
        text = item if isinstance(item, str) else item.text
        if isinstance(item, Question):
            text = f"{text} {item.answer}"
        if (cleaned := questions.removed_from(text)) == text:
            kept.append(item)
        elif isinstance(item, Question) or not cleaned.strip(" ?"):
            continue
        else:
            kept.append(cleaned if isinstance(item, str) else item._replace(text=cleaned))
        texts.append(cleaned)
    repeating = find_repeating(texts, _passages(unseen)) if passages else ()
    return [item for n, item in enumerate(kept) if n not in repeating or plain(texts[n]) in gold]


def stage_texts(stage: ModelStage) -> Sequence[str]:
    """With the passages from which more are written."""
    augmentation = None if isinstance(stage, Edit) else stage.augmentation
    return [*_own_texts(stage), *(e.text for e in (augmentation.passages if augmentation else ()))]


def _own_texts(stage: ModelStage) -> Sequence[str]:
    if isinstance(stage, Pretraining):
        return ["\n".join([example.query, *example.facts]) for example in stage.examples]
    return stage.texts if isinstance(stage, MaskedLM) else [e.text for e in stage.knowledge]


def count_repeats(scored: Iterable[Example], training: Iterable[Example]) -> int:
    known = set(map(content, training))
    return sum(content(example) in known for example in scored)


def _passages(examples: Iterable[Example]) -> set[str]:
    """Their texts, without a sentence that a candidate completes, since that begins many a fact."""
    passages = set()
    for example in examples:
        text, blank = example.text, example.blank
        if blank and not _letters(text[slice(*blank)]):
            text = _whole_sentences(text[: blank[0]])
        elif example.choices and not (blank or example.pair):
            text = _whole_sentences(text)
        passages |= {text, "" if example.choices else example.pair or ""}
    return passages


def _whole_sentences(text: str) -> str:
    found = regex.search(r"(?r)\p{Sentence_Terminal}", text)
    return text[: found.end()] if found else ""


def find_repeating(texts: Sequence[str], passages: Collection[str]) -> set[int]:
    """The texts with a sentence of a passage, if together they have half of that passage.

    Copies of a passage differ in spacing, case, the odd spelling and what is put around them.
    """

    def find() -> list[int]:
        wanted: dict[int, set[str]] = {}
        for sentence in (part for passage in passages for part in _distinctive(passage)):
            for start in range(_STRIDE):
                wanted.setdefault(hash(sentence[start : start + _WINDOW]), set()).add(sentence)
        owners, hashes = (index := _index(tuple(texts)))[:, np.isin(index[1], list(wanted))]
        holders: dict[str, set[int]] = {}
        for owner, window in zip(owners.tolist(), hashes.tolist(), strict=True):
            letters = _only_letters(texts[owner])
            for sentence in filter(letters.__contains__, wanted[window]):
                holders.setdefault(sentence, set()).add(owner)
        repeated = (sentence for passage in passages for sentence in _shared(passage, holders))
        return sorted({owner for sentence in repeated for owner in holders[sentence]})

    if len(texts) < MANY:
        return set(find())
    return set(remembered(["leak", digest(list(texts)), digest(sorted(passages))], None, find))


@lru_cache(maxsize=1)
def _index(texts: tuple[str, ...]) -> NDArray[Any]:
    """Each window's text and hash. Every fold searches the same large corpus."""
    pairs = (
        (owner, hash(letters[start : start + _WINDOW]))
        for owner, letters in enumerate(map(_only_letters, texts))
        for start in range(0, len(letters) - _WINDOW + 1, _STRIDE)
    )
    return np.fromiter(pairs, np.dtype((np.int64, 2))).T


def _distinctive(passage: str) -> list[str]:
    """Its long sentences, or else all its short ones as one."""
    parts = _letters(passage)
    long = [part for part in parts if len(part) >= _DISTINCTIVE_LENGTH] or ["".join(parts)]
    return [part for part in long if len(part) >= _DISTINCTIVE_LENGTH]


def _shared(passage: str, known: Collection[str]) -> list[str]:
    """The passage's sentences that are known, if those have half or more of its letters."""
    distinctive = _distinctive(passage)
    shared = [sentence for sentence in distinctive if sentence in known]
    return shared if 2 * sum(map(len, shared)) >= sum(map(len, distinctive)) else []


def quotes(texts: Sequence[str], example: Example) -> bool:
    """Whether the texts repeat a passage of the example."""
    if example.answers and any(Questions([example]).removed_from(text) != text for text in texts):
        return True
    letters = "\n".join(map(_only_letters, texts))
    return any(
        _shared(passage, [part for part in _distinctive(passage) if part in letters])
        for passage in (_passages([example]) if texts else ())
    )


def _letters(text: str) -> list[str]:
    parts = (part for each in sentences(text) for part in _UNSPACED_ENDS.split(each))
    return list(filter(None, map(_only_letters, parts)))


def _only_letters(text: str) -> str:
    if text.isascii():  # Several times as fast.
        return text.lower().translate(_ASCII_MARKS)
    letters = _NOT_A_LETTER.sub("", unicodedata.normalize("NFKC", text)).casefold()
    return _SYLLABLE.sub(r"\g<0>\g<0>", letters)
