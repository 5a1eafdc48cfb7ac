"""General text: that on which forgetting is measured, and that which stages may use."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from .._contracts.answers import count_words
from .._contracts.errors import HarnessError, MissingInputError
from .._contracts.hashing import digest
from .._contracts.knowledge import Entry
from .._contracts.stages import Edit, ModelStage
from .._contracts.tasks import Example
from .inputs import Inputs
from .leaks import find_repeating, quotes, stage_texts, unscored

DEFAULT = "wikitext-2"
_WORDS, _WORDS_READ, _MOST_TEXTS = 4_000, 100, 200
"""The sample has about `_WORDS` words, counting those that are read of each text."""


@dataclass(frozen=True)
class GeneralText:
    title: str
    texts: Sequence[str] = ()
    why_none: str = ""

    @cached_property
    def digest(self) -> str:
        return digest(list(self.texts))


def general_text(inputs: Inputs, asked: str | None, stages: Sequence[ModelStage]) -> GeneralText:
    """A sample that is the same for every row, less any text that this row's stages train on."""
    if asked == "none" or not stages:
        return GeneralText("")
    try:
        source = inputs.knowledge(asked or DEFAULT)
    except MissingInputError:
        if asked:
            raise
        advice = f"Run `harness data fetch {DEFAULT}`, or give --forgetting a file of general text"
        return GeneralText("", (), f"WikiText-2 is not here and was not downloaded. {advice}")
    texts = sample_texts(source.items)
    for taught in map(stage_texts, stages):
        repeating = [taught[index] for index in find_repeating(taught, texts)]
        texts = [text for text in texts if not quotes(repeating, Example(text))]
    if len(texts) < 2:
        cause = f"{source.title} has too few texts that the stages do not train on"
        return GeneralText("", (), f"{cause}. Give --forgetting other text")
    return GeneralText(source.title, texts)


def for_stage(
    inputs: Inputs,
    stage: ModelStage,
    forgetting: str | None,
    unseen: Sequence[Example],
    *,
    decoder: bool,
) -> GeneralText:
    """What the stage replays or estimates from. It has no texts if the model is to write them.

    No text is from a document of which forgetting measures a part.
    """
    is_used = isinstance(stage, Edit) or stage.replay or stage.kl
    # An edit may not ask for any, so it needs no source that it has not named.
    usual = None if decoder or isinstance(stage, Edit) else DEFAULT
    if not (is_used and (name := stage.general_text or usual)):
        return GeneralText("the model's own samples" if is_used else "")
    try:
        source = inputs.knowledge(name)
    except MissingInputError as error:
        raise MissingInputError(
            "A stage needs general text. Give general_text a file, or set kl=0 and replay=0. "
            f"{error}"
        ) from error
    measured = sample_texts(source.items) if name == DEFAULT else []
    with suppress(MissingInputError):  # Then nothing is measured.
        if forgetting != "none":
            measured += sample_texts(inputs.knowledge(forgetting or DEFAULT).items)
    repeating = find_repeating([entry.text for entry in source.items], measured)
    documents = {source.items[index].key or source.items[index].text for index in repeating}
    others = [
        entry
        for entry in source.items
        if (entry.key or entry.text) not in documents and entry.text not in measured
    ]
    if not (texts := [entry.text for entry in unscored(others, unseen, passages=True)]):
        raise HarnessError(
            f"Forgetting is measured on all the documents of {source.title}, so a stage cannot use "
            "any. Give general_text other text than --forgetting."
        )
    return GeneralText(source.title, sorted(set(texts), key=digest))


def sample_texts(entries: Sequence[Entry]) -> list[str]:
    """Each document gives one text before any gives two, so that the texts are independent."""
    documents: dict[str, list[str]] = {}
    for entry in sorted(entries, key=lambda entry: digest(entry.text)):
        documents.setdefault(entry.key or entry.text, []).append(entry.text)
    in_turn = sorted(
        ((turn, text) for texts in documents.values() for turn, text in enumerate(texts)),
        key=lambda pair: pair[0],
    )
    chosen, words = list[str](), 0
    for _, text in in_turn[:_MOST_TEXTS]:
        if words < _WORDS:
            chosen.append(text)
            words += min(count_words(text), _WORDS_READ)
    return chosen
