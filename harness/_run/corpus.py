"""The data of a stage: what is held out, and how its random control is shuffled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import regex

from .._contracts.hashing import derive_seed
from .._contracts.knowledge import Entry, Triple
from .._contracts.stages import Edit, MaskedLM, ModelStage, Pretraining
from .._contracts.tasks import Example

Item = TypeVar("Item", str, Example)

_HELD_OUT_SHARE, _HELD_OUT_MOST = 0.05, 1000
_WORD = regex.compile(r"(\w+)")


@dataclass(frozen=True, kw_only=True)
class Shuffled(MaskedLM):
    """A stage's control: the same texts, each with its words in a random order."""


def as_control(stage: ModelStage, seed: int) -> ModelStage:
    """The same amount of work, on data that has lost its knowledge."""
    random = np.random.default_rng(derive_seed(seed, "control"))
    if isinstance(stage, Edit):
        return replace(stage, knowledge=_shuffle_entries(stage.knowledge, random))
    if stage.augmentation:  # An encoder may read these, as the start of a cartridge does.
        passages = _shuffle_entries(stage.augmentation.passages, random)
        stage = replace(stage, augmentation=replace(stage.augmentation, passages=passages))
    if isinstance(stage, MaskedLM):
        return _shuffle_spans(stage, random) if stage.spans else Shuffled(**vars(stage))
    return replace(stage, examples=_shuffle_examples(stage.examples, random))


def written_as_control(examples: Sequence[Example], seed: int) -> list[Example]:
    return _shuffle_examples(examples, np.random.default_rng(derive_seed(seed, "written")))


def _shuffle_examples(examples: Sequence[Example], random: np.random.Generator) -> list[Example]:
    """A written answer states its fact by itself, so its words are shuffled too."""
    asked = [example for example in examples if example.answers]
    examples = [example for example in examples if not example.answers]
    pairs, labels = (random.permutation(len(examples)) for _ in range(2))
    texts = [_shuffle_words(example.text, random) for example in examples]
    facts = random.permutation(len(examples))
    shuffled = [
        Example(text, examples[pair].pair, label=examples[label].label, facts=examples[fact].facts)
        for text, pair, label, fact in zip(texts, pairs, labels, facts, strict=True)
    ]
    for example, other in zip(asked, random.permutation(len(asked)), strict=True):
        answer, given = _shuffle_words(asked[other].answers[0], random), asked[other].facts
        given = tuple(_shuffle_words(fact, random) for fact in given)
        shuffled.append(replace(example, answers=(answer,), facts=given))
    return shuffled


def _shuffle_entries(entries: Sequence[Entry], random: np.random.Generator) -> list[Entry]:
    """A triple gets another's tail, also in its text. Other entries have their words shuffled."""
    tails = [entry.tail for entry in entries if isinstance(entry, Triple)]
    others, shuffled = iter(random.permutation(len(tails))), list[Entry]()
    for entry in entries:
        if not isinstance(entry, Triple):
            shuffled.append(entry._replace(text=_shuffle_words(entry.text, random)))
            continue
        tail = tails[next(others)]
        before, found, after = entry.text.rpartition(entry.tail.rstrip(". ") or entry.tail)
        text = before + tail + after if found else _shuffle_words(entry.text, random)
        shuffled.append(Triple.of(Entry(text, entry.key, entry.event), entry.relation, tail))
    return shuffled


def _shuffle_spans(stage: MaskedLM, random: np.random.Generator) -> MaskedLM:
    """Each text gets another's span. Shuffling its words would leave the fact to be learnt."""
    places = list(zip(stage.texts, stage.spans, strict=True))
    drawn = [places[i][0][slice(*places[i][1])] for i in random.permutation(len(places))]
    pairs = list(zip(places, drawn, strict=True))
    return replace(
        stage,
        texts=[text[:start] + new + text[end:] for (text, (start, end)), new in pairs],
        spans=[(start, start + len(new)) for (_, (start, _)), new in pairs],
    )


def split_examples(stage: Pretraining, seed: int) -> tuple[list[Example], list[Example]]:
    return _split(stage.examples, stage, seed)


def _split(
    items: Sequence[Item], stage: MaskedLM | Pretraining, seed: int
) -> tuple[list[Item], list[Item]]:
    """The held-out items, then the training ones. None is in both, unless the stage says."""
    items = list(dict.fromkeys(items))
    order = np.random.default_rng(derive_seed(seed, "texts")).permutation(len(items))
    held = min(_HELD_OUT_MOST, max(1, int(_HELD_OUT_SHARE * len(items))))
    held = held if stage.hold_out else _HELD_OUT_MOST  # A sample takes nothing from training.
    training = order[held if stage.hold_out else 0 :][: stage.max_texts]
    reported = order if stage.hold_out else training
    return [items[i] for i in reported[:held]], [items[i] for i in training]


def split_texts(stage: MaskedLM, seed: int) -> tuple[list[str], list[str]]:
    held_out, training = _split(stage.texts, stage, seed)
    if isinstance(stage, Shuffled):
        random = np.random.default_rng(derive_seed(seed, "words"))
        training = [_shuffle_words(text, random) for text in training]
    return held_out, training


def _shuffle_words(text: str, random: np.random.Generator) -> str:
    """Punctuation stays in place, so that the text keeps its number of sentences."""
    parts = _WORD.split(text)
    words = parts[1::2]
    parts[1::2] = [words[index] for index in random.permutation(len(words))]
    return "".join(parts)
