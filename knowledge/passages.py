"""Passage corpora, for stages of pretraining. An entry is a whole passage."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

from harness import (
    Data,
    Entry,
    Example,
    Files,
    FromTask,
    Hub,
    KnowledgeSource,
    Record,
    read_csv,
    read_jsonl,
    read_members,
    read_xml,
)


def _passages(examples: Sequence[Example]) -> Iterator[Entry]:
    return (Entry(example.text) for example in examples)


def _with_one_question(examples: Sequence[Example]) -> Iterator[Entry]:
    """Each passage, followed by one of its questions and the right answer."""
    asked: dict[str, list[str]] = {}
    for example in examples:
        answer = example.choices[int(example.label or 0)]
        asked.setdefault(example.text, []).append(f"{example.pair}\n{answer}")
    for passage, questions in asked.items():
        # Drawn by content, so that the choice is the same in every process and file order.
        chosen = min(questions, key=lambda text: hashlib.sha256((passage + text).encode()).digest())
        yield Entry(f"{passage}\n{chosen}")


def _read_record(records: Iterable[Record]) -> Iterator[Entry]:
    def passage(record: Record) -> str:
        nested = isinstance(record["passage"], dict)
        return (
            record.with_values(record["passage"]).text("text") if nested else record.text("passage")
        )

    # The Hub repeats a passage for each of its queries.
    for text, _ in groupby(map(passage, records)):
        body, *highlights = (part.strip() for part in text.split("@highlight"))
        yield Entry("\n".join([body, *(f"{line.rstrip('.')}." for line in highlights if line)]))


def _read_rocstories(*paths: Path) -> Iterator[Entry]:
    """The Story Cloze files, with each story's right ending, or the five-sentence stories."""
    for path in paths:
        for record in read_csv(path):
            columns = [f"sentence{number}" for number in range(1, 6)]
            if "inputsentence1" in record:
                ending = 1 + record.index("answerrightending", ("1", "2"))
                columns = [
                    *(f"input{name}" for name in columns[:4]),
                    f"randomfifthsentencequiz{ending}",
                ]
            yield Entry(" ".join(map(record.text, columns)))


def _read_inscript(path: Path) -> Iterator[Entry]:
    for file, content in read_members(path, "*.xml"):
        story = Record({"content": read_xml(file, content).findtext("text/content")}, file, 1)
        yield Entry(" ".join(story.text("content").split()))


CORPORA = {
    "race": KnowledgeSource(title="RACE", data=FromTask("race", _with_one_question)),
    "mcscript": KnowledgeSource(title="MCScript", data=FromTask("mcscript", _passages)),
    "mcscript2": KnowledgeSource(title="MCScript2.0", data=FromTask("mcscript2", _passages)),
    "record": KnowledgeSource(
        title="ReCoRD",
        data=Data(
            folders=("record",),
            origins=(
                Files(("train.jsonl",), lambda path: _read_record(read_jsonl(path))),
                Hub("aps/super_glue", "record", "train", _read_record),
            ),
            size=65_709,
            homepage="https://super.gluebenchmark.com/tasks",
        ),
    ),
    "rocstories": KnowledgeSource(
        title="ROCStories",
        data=Data(
            folders=("rocstories",),
            origins=(
                # The stagewise paper uses the 2016 Story Cloze validation and test sets.
                Files(("*cloze*.csv",), _read_rocstories, size=3_742),
                Files(("*.csv",), _read_rocstories, size=98_161),
            ),
            homepage="https://cs.rochester.edu/nlp/rocstories/",
        ),
    ),
    "inscript": KnowledgeSource(
        title="InScript",
        data=Data(
            folders=("inscript",),
            origins=(Files(("*.tar.gz",), _read_inscript), Files(("corpus",), _read_inscript)),
            size=910,
            homepage="its authors, Modi et al. (2016)",
        ),
    ),
}
