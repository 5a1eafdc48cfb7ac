"""GLUE (Wang et al., 2018), from its official files or from the Hub."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import Data, Example, Files, Hub, Prompt, Record, Shape, Task, read_table


@dataclass(frozen=True, kw_only=True)
class _Glue:
    title: str
    sizes: tuple[int, int]
    metrics: tuple[str, ...] = ("accuracy",)
    labels: tuple[str, ...] = ()
    """In the Hub's order, which is also that of the official files that use numbers."""
    texts: tuple[str, ...] = ("sentence1", "sentence2")
    label: str = "label"
    hub_texts: tuple[str, ...] | None = None
    columns: tuple[str, ...] | None = None
    """For files without a header."""
    dev: tuple[str, str] = ("dev.tsv", "validation")
    numbered: bool = True
    """Whether the official files give labels as numbers."""
    note: str = ""
    prompt: str = "{text}\nQuestion: {pair} True or False?\nAnswer:"

    def task(self, name: str) -> Task:
        places = {"train": ("train.tsv", "train"), "dev": self.dev}
        return Task(
            title=self.title,
            shape=Shape.CLASSIFICATION if self.labels else Shape.REGRESSION,
            labels=self.labels,
            metrics=self.metrics,
            note=self.note,
            prompt=Prompt(self.prompt),
            splits={
                split: Data(
                    folders=(name,),
                    origins=(
                        Files((file,), self._read_file),
                        Hub("nyu-mll/glue", name, hub_split, self._read_hub),
                    ),
                    size=size,
                    homepage="https://gluebenchmark.com/tasks",
                )
                for (split, (file, hub_split)), size in zip(places.items(), self.sizes, strict=True)
            },
        )

    def _read_file(self, path: Path) -> Iterator[Example]:
        for record in read_table(path, (*self.texts, self.label), self.columns):
            yield self._example(record, self.texts, self.label, numbered=self.numbered)

    def _read_hub(self, records: Iterable[Record]) -> Iterator[Example]:
        for record in records:
            numbered = not isinstance(record["label"], str)
            yield self._example(record, self.hub_texts or self.texts, "label", numbered=numbered)

    def _example(
        self, record: Record, texts: tuple[str, ...], column: str, *, numbered: bool
    ) -> Example:
        if not self.labels:
            # Rounded, since the Hub stores 3.8 as the float32 nearest to it.
            label: float = round(record.number(column, 0, 5), 6)
        elif numbered:
            label = record.choice(column, len(self.labels))
        else:
            label = record.index(column, self.labels)
        return Example(*map(record.text, texts), label=label)


_GLUE = {
    "cola": _Glue(
        title="CoLA",
        sizes=(8_551, 1_043),
        metrics=("matthews",),
        labels=("unacceptable", "acceptable"),
        texts=("sentence",),
        columns=("source", "label", "mark", "sentence"),
        prompt="{text}\nQuestion: Does this sentence make sense?\nAnswer:",
    ),
    "mnli": _Glue(
        title="MNLI",
        sizes=(392_702, 9_815),
        labels=("entailment", "neutral", "contradiction"),
        label="gold_label",
        numbered=False,
        hub_texts=("premise", "hypothesis"),
        dev=("dev_matched.tsv", "validation_matched"),
        note="MNLI is scored on its matched dev split.",
        prompt="{text}\nQuestion: {pair} True, False or Neither?\nAnswer:",
    ),
    "mrpc": _Glue(
        title="MRPC",
        sizes=(3_668, 408),
        metrics=("accuracy", "f1"),
        labels=("not_equivalent", "equivalent"),
        texts=("#1 string", "#2 string"),
        label="quality",
        hub_texts=("sentence1", "sentence2"),
        prompt="Sentence 1: {text}\nSentence 2: {pair}\n"
        "Question: Do both sentences mean the same thing?\nAnswer:",
    ),
    "qnli": _Glue(
        title="QNLI",
        sizes=(104_743, 5_463),
        labels=("entailment", "not_entailment"),
        texts=("question", "sentence"),
        prompt="{text}\n{pair}\nQuestion: Does this response answer the question?\nAnswer:",
        numbered=False,
    ),
    "rte": _Glue(
        title="RTE", sizes=(2_490, 277), labels=("entailment", "not_entailment"), numbered=False
    ),
    "sst2": _Glue(
        title="SST-2",
        sizes=(67_349, 872),
        labels=("negative", "positive"),
        texts=("sentence",),
        prompt="{text}\nQuestion: Is this sentence positive or negative?\nAnswer:",
    ),
    "stsb": _Glue(
        title="STS-B",
        sizes=(5_749, 1_500),
        metrics=("pearson", "spearman"),
        label="score",
        prompt="Sentence 1: {text}\nSentence 2: {pair}\nQuestion: How similar are they?\nAnswer:",
    ),
    "wnli": _Glue(title="WNLI", sizes=(635, 71), labels=("not_entailment", "entailment")),
}

TASKS = {name: definition.task(name) for name, definition in _GLUE.items()}
