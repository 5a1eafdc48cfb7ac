"""Recognises copies of an example, which must never be on both sides of a split."""

import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import regex

from .._contracts.tasks import Example, fill_blank

# A number keeps its sign, and the marks between its digits.
_IGNORED = regex.compile(
    r"[\s\p{Cf}`~]|(?!(?<=\d\s*)\p{P}\s*\d|(?<!\w)-\d)\p{P}|(?<=i)\N{COMBINING DOT ABOVE}"
)
_ALIKE = str.maketrans({"\N{ACUTE ACCENT}": "'", "\N{LATIN SMALL LETTER DOTLESS I}": "i"})

_EXACT = ContextVar("only equal texts are copies", default=False)


def plain(text: str) -> str:
    """The text without case, spacing and punctuation, unless it has nothing else."""
    folded = unicodedata.normalize("NFKC", text if text.isascii() else text.translate(_ALIKE))
    return _IGNORED.sub("", folded.casefold()) or text.strip()


def content(example: Example) -> Hashable:
    """The same for copies, whatever their labels and the order of their texts and candidates."""
    text = fill_blank(example, "\0") if example.blank else example.text
    texts, choices = (text, example.pair or ""), sorted(map(plain, example.choices))
    return *sorted(map(plain, texts)), *choices, *map(plain, example.entities)


@contextmanager
def exact_copies(*, enabled: bool) -> Iterator[None]:
    """Divides examples as they were divided for a model that was kept in format 1 or 2."""
    earlier = _EXACT.set(enabled)
    try:
        yield
    finally:
        _EXACT.reset(earlier)


def without_copies(examples: Iterable[Example], others: Iterable[Example]) -> list[Example]:
    known = set(map(content, others))
    return [example for example in examples if content(example) not in known]


def cluster_members(examples: Sequence[Example], *, by_first_text: bool = True) -> list[list[int]]:
    """The examples that are not independent: those of one cluster, and copies.

    With `by_first_text`, so are those with no cluster that share their first text, since pairs
    with one premise are nearly copies.
    """
    if _EXACT.get():
        return _members([e.text if e.cluster is None else e.cluster for e in examples])
    contents = list(map(content, examples))
    clusters: list[Hashable] = [
        ("cluster", e.cluster)
        if e.cluster is not None
        else (plain(e.text) if by_first_text else own)
        for e, own in zip(examples, contents, strict=True)
    ]
    parents: dict[Hashable, Hashable] = {}

    def root(name: Hashable) -> Hashable:
        while (parent := parents.get(name, name)) != name:
            parents[name] = name = parents.get(parent, parent)
        return name

    first: dict[Hashable, Hashable] = {}
    for cluster, own in zip(clusters, contents, strict=True):
        parents[root(cluster)] = root(first.setdefault(own, cluster))
    linked = list(map(root, clusters))
    # A stock phrase such as "Thanks!" can link most clusters, and leave nothing to divide. The
    # clusters then stay as they are, and training leaves out the copies of what is scored.
    largest = max(Counter(linked).values(), default=0)
    return _members(clusters if 2 * largest > len(examples) else linked)


def _members(names: Iterable[Hashable]) -> list[list[int]]:
    members: dict[Hashable, list[int]] = {}
    for index, name in enumerate(names):
        members.setdefault(name, []).append(index)
    return list(members.values())
