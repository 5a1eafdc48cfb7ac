"""Multiple choice without a passage: CommonsenseQA, PIQA and SWAG."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from harness import (
    Data,
    Example,
    Files,
    HarnessError,
    Hub,
    Record,
    Settings,
    Shape,
    Task,
    read_csv,
    read_jsonl,
    read_tsv,
)


def _read_commonsenseqa(path: Path) -> Iterator[Example]:
    for record in read_jsonl(path):
        question = record.with_values(record["question"])
        if not isinstance(question["choices"], list):
            raise record.error("'choices' should be a list")
        choices = [record.with_values(choice) for choice in question["choices"]]
        # By letter, since a question may have one text twice.
        label = record.index("answerkey", [choice.text("label") for choice in choices])
        texts = tuple(choice.text("text") for choice in choices)
        yield Example(question.text("stem"), label=label, choices=texts)


def _read_hub_commonsenseqa(records: Iterable[Record]) -> Iterator[Example]:
    for record in records:
        choices = record.with_values(record["choices"])
        label = record.index("answerkey", choices.texts("label"))
        yield Example(record.text("question"), label=label, choices=choices.texts("text"))


def _commonsenseqa(split: str, hub_split: str, size: int) -> Data[Example]:
    return Data(
        folders=("commonsenseqa",),
        origins=(
            Files((f"{split}_rand_split.jsonl",), _read_commonsenseqa),
            Hub("tau/commonsense_qa", None, hub_split, _read_hub_commonsenseqa),
        ),
        size=size,
        homepage="https://www.tau-nlp.org/commonsenseqa",
    )


def _read_piqa(questions: Path, answers: Path) -> Iterator[Example]:
    records, labels = list(read_jsonl(questions)), list(read_tsv(answers, ["label"]))
    if len(records) != len(labels):
        raise HarnessError(
            f"{questions} has {len(records):,} rows and {answers} has {len(labels):,}. "
            "Use a pair of files from one download."
        )
    return map(_piqa_example, records, labels)


def _piqa_example(record: Record, labelled: Record) -> Example:
    choices = (record.text("sol1"), record.text("sol2"))
    return Example(record.text("goal"), label=labelled.choice("label", 2), choices=choices)


def _piqa(stems: tuple[str, ...], hub_split: str, size: int) -> Data[Example]:
    return Data(
        folders=("piqa", "physicaliqa-train-dev"),
        origins=(
            *(Files((f"{stem}.jsonl", f"{stem}-labels.lst"), _read_piqa) for stem in stems),
            Hub("baber/piqa", None, hub_split, lambda rows: (_piqa_example(r, r) for r in rows)),
        ),
        size=size,
        homepage="https://yonatanbisk.com/piqa/",
    )


def _read_swag(records: Iterable[Record]) -> Iterator[Example]:
    for record in records:
        endings = tuple(record.text(f"ending{number}") for number in range(4))
        label = record.choice("label", 4)
        yield Example(record.text("sent1"), record.text("sent2"), label=label, choices=endings)


def _swag(split: str, hub_split: str, size: int) -> Data[Example]:
    return Data(
        folders=("swag", "swagaf"),
        origins=(
            Files((f"{split}.csv",), lambda path: _read_swag(read_csv(path))),
            Hub("allenai/swag", "regular", hub_split, _read_swag),
        ),
        size=size,
        homepage="https://github.com/rowanz/swagaf",
    )


def _task(title: str, train: Data[Example], dev: Data[Example], note: str = "") -> Task:
    return Task(
        title=title,
        shape=Shape.MULTIPLE_CHOICE,
        metrics=("accuracy",),
        splits={"train": train, "dev": dev},
        settings={"paper": Settings(epochs=3, learning_rate=5e-6, batch_size=8)},
        note=note,
    )


TASKS = {
    "commonsenseqa": _task(
        "CommonsenseQA",
        _commonsenseqa("train", "train", 9_741),
        _commonsenseqa("dev", "validation", 1_221),
        note="CommonsenseQA was built from ConceptNet, so knowledge from there can leak answers. "
        "The few questions whose right answer is listed twice tie, and count as wrong.",
    ),
    "piqa": _task(
        "PIQA", _piqa(("train",), "train", 16_113), _piqa(("valid", "dev"), "validation", 1_838)
    ),
    "swag": _task("SWAG", _swag("train", "train", 73_546), _swag("val", "validation", 20_006)),
}
