"""Multiple choice on common sense: CommonsenseQA, PIQA, SocialIQa and SWAG."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import starmap
from pathlib import Path

from harness import (
    Data,
    Example,
    Files,
    Hub,
    Prompt,
    Record,
    Settings,
    Shape,
    Task,
    read_csv,
    read_jsonl,
)

from .layouts import lettered_question, with_label_file


def _commonsenseqa(split: str, hub_split: str, size: int) -> Data[Example]:
    return Data(
        folders=("commonsenseqa",),
        origins=(
            Files(
                (f"{split}_rand_split.jsonl",),
                lambda path: map(lettered_question, read_jsonl(path)),
            ),
            Hub("tau/commonsense_qa", None, hub_split, partial(map, lettered_question)),
        ),
        size=size,
        homepage="https://www.tau-nlp.org/commonsenseqa",
    )


def _read_piqa(questions: Path, answers: Path) -> Iterator[Example]:
    return starmap(_piqa_example, with_label_file(questions, answers))


def _piqa_example(record: Record, labelled: Record) -> Example:
    choices = (record.text("sol1"), record.text("sol2"))
    # Many solutions end in spaces, which lm-evaluation-harness scores as a part of them.
    verbatim = (str(record["sol1"]), str(record["sol2"]))
    return Example(
        record.text("goal"),
        label=labelled.choice("label", 2),
        choices=choices,
        verbatim_choices=verbatim if verbatim != choices else (),
    )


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


def _socialiqa_example(record: Record, labelled: Record) -> Example:
    context = record.text("context")
    return Example(
        context,
        record.text("question"),
        label=labelled.index("label", ("1", "2", "3")),
        choices=tuple(record.text(f"answer{letter}") for letter in "abc"),
        cluster=context,
    )


def _read_socialiqa(questions: Path, answers: Path) -> Iterator[Example]:
    return starmap(_socialiqa_example, with_label_file(questions, answers))


def _read_hub_socialiqa(records: Iterable[Record]) -> Iterator[Example]:
    return (_socialiqa_example(record, record) for record in records)


def _socialiqa(split: str, hub_split: str, size: int) -> Data[Example]:
    return Data(
        folders=("socialiqa", "socialiqa-train-dev", "siqa"),
        origins=(
            *(
                Files((f"{split}.jsonl{gzip}", f"{split}-labels.lst"), _read_socialiqa)
                for gzip in ("", ".gz")
            ),
            Hub("lighteval/siqa", None, hub_split, _read_hub_socialiqa),
        ),
        size=size,
        homepage="https://storage.googleapis.com/ai2-mosaic/public/socialiqa/socialiqa-train-dev.zip",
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


def _task(
    title: str, train: Data[Example], dev: Data[Example], prompt: Prompt, note: str = ""
) -> Task:
    return Task(
        title=title,
        shape=Shape.MULTIPLE_CHOICE,
        metrics=("accuracy",),
        splits={"train": train, "dev": dev},
        settings={"paper": Settings(epochs=3, learning_rate=5e-6, batch_size=8)},
        note=note,
        prompt=prompt,
    )


TASKS = {
    "commonsenseqa": _task(
        "CommonsenseQA",
        _commonsenseqa("train", "train", 9_741),
        _commonsenseqa("dev", "validation", 1_221),
        Prompt("Question: {text}\n{lettered_choices}\nAnswer:", " {letter}"),
        note="CommonsenseQA was built from ConceptNet, so knowledge from there can leak answers.",
    ),
    "piqa": _task(
        "PIQA",
        _piqa(("train",), "train", 16_113),
        _piqa(("valid", "dev"), "validation", 1_838),
        Prompt("Question: {text}\nAnswer:"),
    ),
    "socialiqa": Task(
        title="SocialIQa",
        shape=Shape.MULTIPLE_CHOICE,
        metrics=("accuracy",),
        splits={
            "train": _socialiqa("train", "train", 33_410),
            "dev": _socialiqa("dev", "validation", 1_954),
        },
        settings={"quick": Settings(epochs=1, learning_rate=3e-4, max_knowledge=4)},
        note="SocialIQa's contexts were written from ATOMIC's events, so that source suits it "
        "unusually well.",
        prompt=Prompt("Q: {text} {pair}\nA:"),
    ),
    "swag": _task(
        "SWAG",
        _swag("train", "train", 73_546),
        _swag("val", "validation", 20_006),
        Prompt("{text} {pair}"),
    ),
}
