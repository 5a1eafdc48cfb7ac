"""Divides examples into folds and held-out sets, and keeps copies of an example together."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

import numpy as np
import regex

from .._contracts.errors import HarnessError
from .._contracts.hashing import derive_seed
from .._contracts.tasks import Example, Shape, Task, fill_blank
from .load import Loaded

# A number keeps its sign, and the marks between its digits.
_BETWEEN_SENTENCES = re.compile(r"""(?<=[.!?])(?=\s)|(?<=[.!?]["')])(?=\s)|(?=\n)""")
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


_VALIDATION_SHARE, _LARGEST_SHARE, _MOST = 0.1, 1 / 3, 2_000
_WANTED, _LEAST = 50, 30
"""A smaller validation set would choose by luck."""


def hold_out(split: Loaded[Example]) -> tuple[Loaded[Example], Loaded[Example]]:
    """The training set and a validation set, so that nothing is tuned on the scored split."""
    share = max(_VALIDATION_SHARE, min(_LARGEST_SHARE, _WANTED / _distinct(split)))
    rest, held_out = divide_clusters(split.items, share, "holdout", split.title)
    return replace(split, items=rest), replace(
        split, items=held_out, dropped={}, title=f"{split.title} (validation part)"
    )


def _distinct(split: Loaded[Example]) -> int:
    return len(set(map(content, split.items)))


def check_validation(validation: Loaded[Example]) -> None:
    if (count := _distinct(validation)) < _LEAST:
        raise HarnessError(
            f"{validation.title} has {count} different examples, and it takes {_LEAST} to "
            f"choose an epoch or settings by more than luck. Train on {3 * _LEAST} examples or "
            "more with --select holdout, or give one --lr and one --batch-size with "
            "--select last."
        )


def divide_clusters(
    examples: Sequence[Example], share: float, purpose: str, title: str
) -> tuple[list[Example], list[Example]]:
    """The remaining examples, and about that share of them. Every row and seed gets the same."""
    members, held_out = cluster_members(examples), set[int]()
    if len(members) < 2:
        raise HarnessError(f"{title} is too small to hold examples out. Give it more examples.")
    for cluster in np.random.default_rng(derive_seed(0, purpose)).permutation(len(members))[1:]:
        held_out.update(members[cluster])
        if len(held_out) >= min(_MOST, share * len(examples)):
            break
    rest = [example for index, example in enumerate(examples) if index not in held_out]
    return rest, [examples[index] for index in sorted(held_out)]


@dataclass(frozen=True, kw_only=True)
class Fold:
    """One round of a cross-validation: it scores its own examples, and trains on all the others."""

    number: int
    """From 0."""
    count: int
    pool: Loaded[Example]
    """All the labelled examples, split after split."""
    splits: Sequence[str]
    assignment: Sequence[int]
    """The fold that scores each of them."""
    members: Sequence[int]
    """Where the scored examples are in the pool."""
    train: Loaded[Example]
    scored: Loaded[Example]


def make_folds(task: Task, splits: Mapping[str, Loaded[Example]], count: int) -> list[Fold]:
    """They depend on the examples alone, so every row and seed gets the same."""
    examples = [example for split in splits.values() for example in split.items]
    caveats = [caveat for split in splits.values() for caveat in split.caveats]
    pool = Loaded(task.title, examples, {}, len(examples), None, list(dict.fromkeys(caveats)))
    fold_of = _deal(task, examples, count)

    def part(title: str, chosen: Sequence[int]) -> Loaded[Example]:
        return replace(pool, title=title, items=[examples[index] for index in chosen])

    return [
        Fold(
            number=number,
            count=count,
            pool=pool,
            splits=list(splits),
            assignment=fold_of,
            members=(members := [i for i, fold in enumerate(fold_of) if fold == number]),
            train=part(
                f"{task.title} without a fold",
                [i for i, fold in enumerate(fold_of) if fold != number],
            ),
            scored=part(f"{task.title} fold {number + 1}", members),
        )
        for number in range(count)
    ]


def _deal(task: Task, examples: Sequence[Example], count: int) -> list[int]:
    """Each example's fold. Clusters stay whole, and classes are spread evenly."""
    clusters = cluster_members(examples)
    if len(clusters) < 2 * count:
        raise HarnessError(
            f"{task.title} has only {len(clusters)} independent examples or passages, and each "
            f"fold needs two. Lower --folds from {count}."
        )
    order = np.random.default_rng(derive_seed(0, "folds")).permutation(len(clusters))
    stratified = task.shape is Shape.CLASSIFICATION
    classes = [int(example.label or 0) if stratified else 0 for example in examples]
    sizes, fold_of = np.zeros((count, max(classes) + 1), int), [0] * len(examples)
    # The largest first, so that the small ones can even the folds out.
    for members in sorted((clusters[i] for i in order), key=len, reverse=True):
        fold = int(np.lexsort((sizes.sum(1), sizes[:, classes[members[0]]]))[0])
        for index in members:
            fold_of[index] = fold
            sizes[fold, classes[index]] += 1
    return fold_of


def sentences(text: str) -> list[str]:
    """Each keeps the space before it, which RoBERTa's tokens include."""
    return [sentence for sentence in _BETWEEN_SENTENCES.split(text) if sentence.strip()]
