"""The general text on which forgetting is measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from .._contracts.answers import count_words
from .._contracts.errors import MissingInputError
from .._contracts.hashing import digest
from .._contracts.knowledge import Entry
from .._contracts.stages import ModelStage
from .._contracts.tasks import Example
from .inputs import Inputs
from .leaks import find_repeating, quotes, stage_texts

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
