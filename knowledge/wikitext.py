"""The test split of WikiText-2 (Merity et al., 2017), on which forgetting is measured."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness import Data, Entry, Files, Hub, KnowledgeSource, Record, read_lines

_ARTICLE = re.compile(r"= ([^=].*) =")
_LEAST_WORDS = 100
"""Shorter lines are often headings, or the items of a list."""
_SPACING = {
    r" @([-,.])@ ": r"\1",
    r'" (.*?) "': r'"\1"',
    r" ([,.;:!?%)\]]|'s\b|'t\b)": r"\1",
    r"([(\[$£]) ": r"\1",
}
"""Its files have spaces around punctuation, and a model has hardly seen text like that."""


def _paragraphs(lines: Iterable[str]) -> Iterator[Entry]:
    title = ""
    for line in map(str.strip, lines):
        for pattern, replacement in _SPACING.items():
            line = re.sub(pattern, replacement, line)
        if heading := _ARTICLE.fullmatch(line):
            title = heading[1]
        elif len(line.split()) >= _LEAST_WORDS:
            yield Entry(line, title)


def _from_file(path: Path) -> Iterator[Entry]:
    return _paragraphs(line for _, line in read_lines(path))


def _from_hub(records: Iterator[Record]) -> Iterator[Entry]:
    return _paragraphs(record.text("text") for record in records)


WIKITEXT = KnowledgeSource(
    title="WikiText-2",
    data=Data(
        origins=(
            Files(("wiki.test.raw*",), _from_file),
            Hub("Salesforce/wikitext", "wikitext-2-raw-v1", "test", _from_hub),
        ),
        folders=("wikitext-2", "wikitext-2-raw", "wikitext"),
        homepage="https://huggingface.co/datasets/Salesforce/wikitext",
    ),
)
