"""File layouts that several multiple-choice data sets share."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import Example, HarnessError, Record, read_jsonl, read_tsv


def lettered_question(record: Record, facts: Sequence[str] = ()) -> Example:
    """AI2's layout, in its official form or the Hub's. `facts` names the columns of gold facts."""
    if "choices" in record:
        text = record.text("question_stem" if "question_stem" in record else "question")
        choices = record.with_values(record["choices"])
        letters, texts = choices.texts("label"), choices.texts("text")
    else:
        question = record.with_values(record["question"])
        if not isinstance(question["choices"], list):
            raise record.error("'choices' should be a list")
        listed = [record.with_values(choice) for choice in question["choices"]]
        text, letters = question.text("stem"), tuple(choice.text("label") for choice in listed)
        texts = tuple(choice.text("text") for choice in listed)
    # By letter, since a question may have one text twice.
    label = record.index("answerkey", letters) if has_value(record, "answerkey") else None
    return Example(text, label=label, choices=texts, facts=gold_facts(record, facts))


def has_value(record: Record, column: str) -> bool:
    """A test file has no answers and no gold facts, and a kept model can still predict on it."""
    return column in record and record[column] not in (None, "")


def gold_facts(record: Record, columns: Sequence[str]) -> tuple[str, ...]:
    texts = (record.text(column) for column in columns if has_value(record, column))
    return tuple(filter(None, texts))


def with_label_file(questions: Path, answers: Path) -> Iterator[tuple[Record, Record]]:
    """Each row of a JSON Lines file, with the row of the same number in a list of labels."""
    records, labels = list(read_jsonl(questions)), list(read_tsv(answers, ["label"]))
    if len(records) != len(labels):
        raise HarnessError(
            f"{questions} has {len(records):,} rows and {answers} has {len(labels):,}. "
            "Use a pair of files from one download."
        )
    return zip(records, labels, strict=True)
