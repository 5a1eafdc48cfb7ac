"""Multiple choice where each question was written from facts: QASC, e-CARE and OpenBookQA."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from harness import (
    Data,
    Download,
    Entry,
    Example,
    Files,
    GoldFacts,
    Hub,
    KnowledgeSource,
    Prompt,
    Record,
    Settings,
    Shape,
    Task,
    read_jsonl,
    read_lines,
)

from .layouts import gold_facts, has_value, lettered_question

_OPENBOOKQA_FOLDERS = ("openbookqa", "OpenBookQA-V1-Sep2018")
_OPENBOOKQA_ZIP = Download(
    "OpenBookQA-V1-Sep2018.zip",
    ("https://s3-us-west-2.amazonaws.com/ai2-website/data/OpenBookQA-V1-Sep2018.zip",),
    "82368cf05df2e3b309c17d162e10b888b4d768fad6e171e0a041954c8553be46",
)


def _json_lines(stem: str, example: Callable[[Record], Example]) -> list[Files[Example]]:
    def read(path: Path) -> Iterator[Example]:
        return map(example, read_jsonl(path))

    return [Files((f"{stem}.jsonl{gzip}",), read) for gzip in ("", ".gz")]


def _qasc(split: str, hub_split: str, size: int) -> Data[Example]:
    # Never `combinedfact`, which states the answer.
    example = partial(lettered_question, facts=("fact1", "fact2"))
    return Data(
        folders=("qasc", "qasc_dataset"),
        origins=(
            *_json_lines(split, example),
            Hub("allenai/qasc", None, hub_split, partial(map, example)),
        ),
        size=size,
        homepage="https://huggingface.co/datasets/allenai/qasc",
    )


def _ecare_example(record: Record) -> Example:
    premise, asked = record.text("premise"), ("cause", "effect")
    return Example(
        premise,
        asked[record.index("ask-for", asked)],
        label=record.choice("label", 2) if has_value(record, "label") else None,
        # Three rows have no-break spaces, which the reader of users' files makes plain too.
        choices=tuple(record.text(f"hypothesis{n}").replace("\xa0", " ") for n in (1, 2)),
        cluster=premise,
        facts=gold_facts(record, ["conceptual_explanation"]),
    )


def _ecare(split: str, size: int) -> Data[Example]:
    return Data(
        folders=("ecare",),
        origins=tuple(_json_lines(f"{split}_full", _ecare_example)),
        size=size,
        homepage="https://github.com/Waste-Wood/e-CARE/files/8242580/e-CARE.zip",
    )


def _openbookqa(split: str, hub_split: str, size: int) -> Data[Example]:
    example = partial(lettered_question, facts=("fact1",))
    return Data(
        folders=_OPENBOOKQA_FOLDERS,
        origins=(
            *_json_lines(f"{split}_complete", example),
            Hub("allenai/openbookqa", "additional", hub_split, partial(map, example)),
        ),
        size=size,
        homepage=_OPENBOOKQA_ZIP.urls[0],
    )


def _read_book(path: Path) -> Iterator[Entry]:
    """The official file wraps each fact in double quotes."""
    facts = (line.strip() for _, line in read_lines(path))
    return (Entry(fact[1:-1].strip() if fact[0] == fact[-1] == '"' else fact) for fact in facts)


def _task(title: str, knowledge: str, prompt: str, splits: Mapping[str, Data[Example]]) -> Task:
    quick = Settings(epochs=1, learning_rate=3e-4, batch_size=16, max_knowledge=4)
    return Task(
        title=title,
        shape=Shape.MULTIPLE_CHOICE,
        metrics=("accuracy",),
        splits=splits,
        settings={"quick": quick},
        knowledge=knowledge,
        retriever="bm25",
        prompt=Prompt(prompt),
    )


TASKS = {
    "qasc": _task(
        "QASC",
        "qasc-facts",
        "Question: {text}\nAnswer:",
        {"train": _qasc("train", "train", 8_134), "dev": _qasc("dev", "validation", 926)},
    ),
    "ecare": _task(
        "e-CARE",
        "ecare-facts",
        "{text}\nQuestion: What is the {pair}?\nAnswer:",
        {"train": _ecare("train", 14_928), "dev": _ecare("dev", 2_122)},
    ),
    "openbookqa": _task(
        "OpenBookQA",
        "openbook",
        "{text}",
        {
            "train": _openbookqa("train", "train", 4_957),
            "dev": _openbookqa("dev", "validation", 500),
            "test": _openbookqa("test", "test", 500),
        },
    ),
}

KNOWLEDGE = {
    "qasc-facts": KnowledgeSource(title="QASC's pool of facts", data=GoldFacts("qasc")),
    "ecare-facts": KnowledgeSource(title="e-CARE's pool of explanations", data=GoldFacts("ecare")),
    "openbook": KnowledgeSource(
        title="OpenBookQA's book",
        data=Data(
            folders=_OPENBOOKQA_FOLDERS,
            origins=(Files(("openbook.txt",), _read_book, download=_OPENBOOKQA_ZIP),),
            size=1_326,
            homepage=_OPENBOOKQA_ZIP.urls[0],
        ),
    ),
}
