"""Whether a chemical causes a disease: the relation task of the ExpBERT paper."""

from collections.abc import Iterator
from pathlib import Path

from harness import Data, Example, Files, Shape, Task, read_tsv


def _read(path: Path) -> Iterator[Example]:
    for record in read_tsv(path, ("sentence", "e1", "e2", "document", "label")):
        entities = (record.text("e1"), record.text("e2"))
        yield Example(
            record.text("sentence"),
            # One sentence comes with several pairs, so the baseline must be told which is meant.
            " ; ".join(entities),
            label=record.index("label", ("-1", "1")),
            entities=entities,
            cluster=record.text("document"),
        )


TASK = Task(
    title="Disease",
    shape=Shape.CLASSIFICATION,
    labels=("unrelated", "causes"),
    metrics=("f1",),
    splits={
        split: Data(
            folders=("disease",),
            origins=(Files((f"{split}.txt",), _read),),
            size=size,
            homepage="https://github.com/chenxran/Orion",
        )
        for split, size in (("train", 6_667), ("dev", 773), ("test", 4_101))
    },
)
