"""Multiple-choice questions on a passage: MCScript, MCScript2.0 and RACE."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from harness import (
    Data,
    Download,
    Dropped,
    Example,
    Files,
    HarnessError,
    Hub,
    Record,
    Settings,
    Shape,
    Task,
    read_members,
    read_xml,
)

_NO_QUESTIONS = Dropped("passage without questions")
_PAPERS_NAMES = {"positive-merged": "text-script"}
_STAGEWISE_PAPER = Settings(
    epochs=4, learning_rate=1e-5, batch_size=64, models=("google-bert/bert-large-uncased",)
)


def _read_mcscript(path: Path) -> Iterator[Example | Dropped]:
    for number, instance in enumerate(read_xml(path).findall("instance"), start=1):
        place = Record({}, path, number, "instance")
        passage = place.with_values({"text": instance.findtext("text")}).text("text")
        questions = instance.findall("questions/question")
        if not questions:
            yield _NO_QUESTIONS
        for question in questions:
            answers = [place.with_values(answer.attrib) for answer in question.findall("answer")]
            right = [answer.index("correct", ("False", "True")) for answer in answers]
            if sum(right) != 1:
                raise place.error(f"question {question.get('id')} has {sum(right)} right answers")
            kind = question.get("type", "")
            yield Example(
                passage,
                place.with_values(question.attrib).text("text"),
                label=right.index(1),
                choices=tuple(answer.text("text") for answer in answers),
                group=_PAPERS_NAMES.get(kind, kind) or None,
                cluster=str(number),
            )


def _mcscript(split: str, size: int, sha256: str) -> Data[Example]:
    file = f"{split}-data.xml"
    url = (
        "https://raw.githubusercontent.com/tetherless-world/mcs-benchmark-data/"
        f"e654bb4660ee841fff9c6f4d4c80694bc77cfc88/data/mcscript/datasets/{split}/{file}"
    )
    return Data(
        folders=("mcscript",),
        origins=(Files((file,), _read_mcscript, download=Download(file, (url,), sha256)),),
        size=size,
        homepage="https://github.com/tetherless-world/mcs-benchmark-data",
    )


def _mcscript2(split: str, size: int) -> Data[Example]:
    url = "https://fedora.clarin-d.uni-saarland.de/sfb1102/MCScript-2.0.zip"
    sha256 = "50037b08123a4660e2e00ad07bcfa2a7ddc1d666b05b198d359cd2cda8f5e88c"
    archive = Download("MCScript-2.0.zip", (url,), sha256)
    return Data(
        folders=("mcscript2", "MCScript-2.0"),
        origins=(Files((f"{split}-data.xml",), _read_mcscript, download=archive),),
        size=size,
        homepage=url,
    )


def _read_race(path: Path, split: str) -> Iterator[Example | Dropped]:
    """A JSON object per file, in the official archive or the folder that it unpacks to."""
    for file, content in read_members(path, f"*/{split}/*.txt"):
        try:
            passage = Record(dict(json.loads(content)), file, 1)
        except (ValueError, TypeError) as error:
            raise HarnessError(
                f"{file} is not a JSON object. Restore the official file."
            ) from error
        columns = (passage.texts("questions"), passage["options"], passage.texts("answers"))
        if not isinstance(columns[1], list) or len(set(map(len, columns))) > 1:
            raise passage.error("it has different numbers of questions, options and answers")
        if not columns[0]:
            yield _NO_QUESTIONS
        for question, options, answer in zip(*columns, strict=True):
            values = {"question": question, "options": options, "answer": answer}
            yield _race_example(passage.with_values(values | {"article": passage["article"]}))


def _race_example(record: Record) -> Example:
    article, options = record.text("article"), record.texts("options")
    label = record.index("answer", "ABCD"[: len(options)])
    return Example(article, record.text("question"), label=label, choices=options, cluster=article)


def _read_hub_race(records: Iterable[Record]) -> Iterator[Example]:
    return map(_race_example, records)


def _race(split: str, hub_split: str, size: int) -> Data[Example]:
    read = partial(_read_race, split=split)
    return Data(
        folders=("race",),
        origins=(
            Files(("RACE.tar.gz",), read),
            Files((split,), read),
            Hub("ehovy/race", "all", hub_split, _read_hub_race),
        ),
        size=size,
        homepage="https://www.cs.cmu.edu/~glai1/data/race/",
    )


def _task(title: str, splits: Mapping[str, Data[Example]]) -> Task:
    return Task(
        title=title,
        shape=Shape.MULTIPLE_CHOICE,
        metrics=("accuracy",),
        splits=splits,
        settings={"paper": _STAGEWISE_PAPER},
    )


TASKS = {
    "mcscript": _task(
        "MCScript",
        {
            "train": _mcscript(
                "train", 9_731, "c92ffda22e39422b8fd527ace7d98f8ce88b80fd80afa42f314352d309c50408"
            ),
            "dev": _mcscript(
                "dev", 1_411, "e630712a98019429f43d2a10c35e855417159a6a2446a8646ddce9ab8764ca12"
            ),
            "test": _mcscript(
                "test", 2_797, "4b06528f85ed5883c80b2bd5ed88a38778aaa37923fe59bca1b1608f5934809d"
            ),
        },
    ),
    "mcscript2": _task(
        "MCScript2.0",
        {
            "train": _mcscript2("train", 14_191),
            "dev": _mcscript2("dev", 2_020),
            "test": _mcscript2("test", 3_610),
        },
    ),
    "race": _task(
        "RACE",
        {
            "train": _race("train", "train", 87_866),
            "dev": _race("dev", "validation", 4_887),
            "test": _race("test", "test", 4_934),
        },
    ),
}
