"""Finds scored examples and passages among what is trained on."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import partial

from .._contracts.caveats import Caveat
from .._contracts.stages import MaskedLM, Pretraining
from .._contracts.tasks import Example
from .._data.load import Loaded
from .._store.memos import MANY, remembered
from .._training.corpus import sentences, training_texts

_NOT_A_LETTER = re.compile(r"[\W_]+")
# Shorter sentences, such as "It was fun.", recur by chance.
_DISTINCTIVE_LENGTH = 20


def find_overlap(
    train: Loaded[Example], scored: Loaded[Example], *, same_task: bool
) -> Caveat | None:
    """A warning, if the training set has scored examples or, from another task, their passages."""
    seen = None if same_task else _seen_in(scored, {example.text for example in train.items})
    if not seen and (repeats := count_repeats(scored.items, train.items)):
        seen = f"{repeats:,} of the {len(scored.items):,} examples of {scored.title}"
    if not seen:
        return None
    return Caveat(f"{train.title} has {seen}, which may raise every score there.", "leak")


def find_leak(
    stages: Sequence[MaskedLM | Pretraining],
    auxiliary: Sequence[Loaded[Example]],
    scored: Loaded[Example],
    validation: Loaded[Example] | None,
    fingerprint: str,
) -> Caveat | None:
    """A warning, if an injector's stages train on scored or validation passages.

    `fingerprint` stands for all that the stages train on.
    """
    find = partial(_describe_leak, stages, auxiliary, scored, validation)
    if sum(len(stage.texts) for stage in stages if isinstance(stage, MaskedLM)) < MANY:
        text = find()
    else:
        splits = [
            split and [split.title, split.digest] for split in (scored, validation, *auxiliary)
        ]
        text = remembered(["leak", fingerprint, splits], None, find)
    return Caveat(text, "leak") if text else None


def _describe_leak(
    stages: Sequence[MaskedLM | Pretraining],
    auxiliary: Sequence[Loaded[Example]],
    scored: Loaded[Example],
    validation: Loaded[Example] | None,
) -> str | None:
    texts = [text for stage in stages for text in training_texts(stage)]
    texts += [example.text for extra in auxiliary for example in extra.items]
    if seen := _seen_in(scored, texts):
        return f"its stages train on {seen}, which may raise its score."
    if validation and (seen := _seen_in(validation, texts)):
        return f"its stages train on {seen}, which may mislead the choice of its settings."
    return None


def _seen_in(split: Loaded[Example], texts: Iterable[str]) -> str | None:
    passages = {example.text for example in split.items}
    seen = count_seen(passages, texts)
    return f"{seen:,} of the {len(passages):,} passages of {split.title}" if seen else None


def count_repeats(scored: Iterable[Example], training: Iterable[Example]) -> int:
    """How many scored examples are trained on, whatever their label, case and spacing."""

    def content(example: Example) -> tuple[object, ...]:
        texts = (example.text, example.pair or "", *sorted(example.choices), *example.entities)
        composed = (unicodedata.normalize("NFC", text) for text in texts)
        return (example.blank, *("".join(text.lower().split()) for text in composed))

    known = set(map(content, training))
    return sum(content(example) in known for example in scored)


def count_seen(passages: Iterable[str], texts: Iterable[str]) -> int:
    """How many passages have half or more of their letters in sentences that the texts have.

    Copies of a passage differ in spacing, case, the odd spelling and what is appended to them.
    """
    known = {sentence for text in texts for sentence in _letters(text)}
    if not known:
        return 0
    seen = 0
    for passage in passages:
        parts = _letters(passage)
        distinctive = [
            sentence for sentence in parts if len(sentence) >= _DISTINCTIVE_LENGTH
        ] or parts
        shared = sum(len(sentence) for sentence in distinctive if sentence in known)
        seen += shared >= max(_DISTINCTIVE_LENGTH, sum(map(len, distinctive)) / 2)
    return seen


def quotes(texts: Sequence[str], example: Example) -> bool:
    """Whether one of the texts has the example's own, as its sentences or inside a longer one."""
    if not texts:
        return False
    letters = "".join(_letters(example.text))
    # A question that its answer completes, as in "The sun is a source of", begins many a fact.
    is_complete = example.pair or not example.choices or example.text.rstrip()[-1:] in ".?!"
    if (
        is_complete
        and len(letters) >= _DISTINCTIVE_LENGTH
        and any(letters in "".join(_letters(text)) for text in texts)
    ):
        return True
    return bool(count_seen([example.text], texts))


def _letters(text: str) -> list[str]:
    composed = unicodedata.normalize("NFC", text)
    return [_NOT_A_LETTER.sub("", sentence).lower() for sentence in sentences(composed)]
