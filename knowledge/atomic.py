"""ATOMIC2020 (Hwang et al., 2021), each triple as a sentence."""

import json
from collections.abc import Iterator
from pathlib import Path

from harness import Data, Download, Dropped, Entry, Files, KnowledgeSource, Record, Triple, read_tsv

# After Table 6 of the OK-Transformer paper, which shows those of xWant, xAttr and xNeed.
TEMPLATES = {
    "xAttr": "{head}. PersonX is seen as {tail}",
    "xEffect": "{head}. As a result, PersonX {tail}",
    "xIntent": "{head}. Because PersonX wanted {tail}",
    "xNeed": "{head}. Before, PersonX needed {tail}",
    "xReact": "{head}. As a result, PersonX feels {tail}",
    "xReason": "{head}. Because {tail}",
    "xWant": "{head}. As a result, PersonX wants {tail}",
    "oEffect": "{head}. As a result, others {tail}",
    "oReact": "{head}. As a result, others feel {tail}",
    "oWant": "{head}. As a result, others want {tail}",
    "HinderedBy": "{head}. This is hindered if {tail}",
    "isAfter": "{head}. Before that, {tail}",
    "isBefore": "{head}. After that, {tail}",
    "isFilledBy": "{head}. The blank can be {tail}",
    "AtLocation": "{head} is found at {tail}",
    "CapableOf": "{head} can {tail}",
    "Causes": "{head} causes {tail}",
    "Desires": "{head} desires {tail}",
    "HasProperty": "{head} is {tail}",
    "HasSubEvent": "{head} includes {tail}",
    "MadeUpOf": "{head} is made up of {tail}",
    "NotDesires": "{head} does not desire {tail}",
    "ObjectUse": "{head} is used to {tail}",
}


def describe(head: str, relation: str, tail: str) -> Triple | Dropped:
    tail = tail.rstrip(". ")
    if not tail:
        return Dropped("empty tail")
    if tail.lower() == "none":
        return Dropped("tail is none")
    sentence = TEMPLATES[relation].format(head=head, tail=tail)
    entry = Entry(sentence if sentence[-1] in "!?" else f"{sentence}.", head, "PersonX" in head)
    return Triple.of(entry, relation, tail)


_BY_COLUMN = {relation.lower(): relation for relation in TEMPLATES if relation[0] in "ox"}


def is_wide(record: Record) -> bool:
    """Whether the row is in the layout of ATOMIC 2019: an event, and a column per relation."""
    return "event" in record and any(column in record for column in _BY_COLUMN)


def read_wide(record: Record) -> Iterator[Entry | Dropped]:
    for column in filter(_BY_COLUMN.__contains__, record.columns):
        tails = record[column] or []
        try:
            tails = json.loads(tails) if isinstance(tails, str) else tails
        except ValueError:
            raise record.error(f"{column!r} should be a JSON list, as in ATOMIC 2019") from None
        for tail in record.with_values({column: tails}).texts(column):
            yield describe(record.text("event"), _BY_COLUMN[column], tail)


def read_atomic(*paths: Path) -> Iterator[Entry | Dropped]:
    for path in paths:
        for record in read_tsv(path, columns=("head", "relation", "tail")):
            if (relation := record.text("relation")) not in TEMPLATES:
                raise record.error(f"{relation!r} is not one of ATOMIC2020's 23 relations")
            yield describe(record.text("head"), relation, record.text("tail"))


_ARCHIVE = Download(
    "atomic2020_data-feb2021.zip",
    urls=(
        "https://drive.usercontent.google.com/download"
        "?id=1uuY0Y_s8dhxdsoOe8OHRgsqf-9qJIai7&export=download&confirm=t",
        "https://huggingface.co/datasets/ontocord/atomic_2020/resolve/"
        "8aa3a1e13f5c7c37895c292226e019da81b98801/atomic2020_data-feb2021.zip",
    ),
    sha256="47c5f362ab4a3ea58c4962eebfdfd1c5420d3780e74cd3fe09efeef64f941c2b",
)

ATOMIC2020 = KnowledgeSource(
    title="ATOMIC2020",
    data=Data(
        folders=("atomic2020", "atomic2020_data-feb2021"),
        origins=(
            Files(("train.tsv", "dev.tsv", "test.tsv"), read_atomic, download=_ARCHIVE),
            Files(("*.tsv",), read_atomic),
            Files(("*.tsv.gz",), read_atomic),
        ),
        size=1_331_113,
        homepage="https://github.com/allenai/comet-atomic-2020",
    ),
)
