import gzip
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import Example, read_tsv
from harness._data.load import load_split
from harness._data.locate import Locator
from harness._progress import Progress
from harness_tasks.glue import TASKS

A, B = '"An odd quote', "NA"

# Per task: folder, official file, the Hub's columns, its class names, and our name for the label.
CASES = {
    "cola": ("CoLA", f"x\t1\t\t{A}", ["sentence"], ["unacceptable", "acceptable"], "acceptable"),
    "sst2": (
        "SST-2",
        f"sentence\tlabel\n{A} \t1",
        ["sentence"],
        ["negative", "positive"],
        "positive",
    ),
    "mrpc": (
        "MRPC",
        f"\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\n1\t7\t8\t{A}\t{B}",
        ["sentence1", "sentence2"],
        ["not_equivalent", "equivalent"],
        "equivalent",
    ),
    "rte": (
        "RTE",
        f"index\tsentence1\tsentence2\tlabel\n0\t{A}\t{B}\tentailment",
        ["sentence1", "sentence2"],
        ["entailment", "not_entailment"],
        "entailment",
    ),
    "wnli": (
        "WNLI",
        f"index\tsentence1\tsentence2\tlabel\n0\t{A}\t{B}\t1",
        ["sentence1", "sentence2"],
        ["not_entailment", "entailment"],
        "entailment",
    ),
    "qnli": (
        "QNLI",
        f"index\tquestion\tsentence\tlabel\n0\t{A}\t{B}\tnot_entailment",
        ["question", "sentence"],
        ["entailment", "not_entailment"],
        "not_entailment",
    ),
    "mnli": (
        "MNLI",
        f"sentence1\tsentence2\tlabel1\tgold_label\n{A}\t{B}\tneutral\tcontradiction",
        ["premise", "hypothesis"],
        ["entailment", "neutral", "contradiction"],
        "contradiction",
    ),
    "stsb": (
        "STS-B",
        f"sentence1\tsentence2\tscore\n{A}\t{B}\t3.800",
        ["sentence1", "sentence2"],
        None,
        3.8,
    ),
}
RTE = "index\tsentence1\tsentence2\tlabel\n0\ta\tb\tentailment\n"


def write(name, content):
    path = Path("data", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def load(name, split="dev"):
    return load_split(TASKS[name], split, Locator(Path("data"), Progress(), download=False))


def expected(name):
    _, _, columns, classes, label = CASES[name]
    return [
        Example(
            *[A, B][: len(columns)], label=TASKS[name].labels.index(label) if classes else label
        )
    ]


@pytest.mark.parametrize("name", CASES)
def test_official_files(name):
    folder, content, *_ = CASES[name]
    write(f"{folder}/{'dev_matched' if name == 'mnli' else 'dev'}.tsv", content)
    assert load(name).items == expected(name)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("classes_are", ["named", "named in another order", "bare numbers"])
def test_the_hubs_parquet_files(name, classes_are):
    datasets = pytest.importorskip("datasets")
    _, _, columns, classes, label = CASES[name]
    if classes and classes_are == "named in another order":
        classes = classes[::-1]
    row = dict(zip(columns, [A, B], strict=False)) | {
        "label": classes.index(label) if classes else label
    }
    split = datasets.Dataset.from_list([row])
    if not classes:
        split = split.cast_column("label", datasets.Value("float32"))
    elif classes_are != "bare numbers":
        split = split.cast_column("label", datasets.ClassLabel(names=classes))
    stem = "validation_matched" if name == "mnli" else "validation"
    split.to_parquet(write(f"{name}/{stem}-00000-of-00001.parquet", ""))
    assert load(name).items == expected(name)


def test_the_hubs_unlabelled_rows_are_refused(harness):
    table = pyarrow.table({"sentence1": ["a"], "sentence2": ["b"], "label": [-1]})
    pyarrow.parquet.write_table(table, write("rte/train.parquet", ""))
    assert (
        "row 1: 'label' should be one of 0, 1, but is -1"
        in harness("data show rte --data-dir data").err
    )


@pytest.mark.parametrize(
    "content",
    [
        RTE.replace("\n", "\r\n"),
        RTE.replace("\n", "\r"),
        RTE.encode("utf-16"),
        "RTE\n" + RTE.replace("\t", ";"),
        f"\n{RTE}\t\t\t\n\n",
        RTE.replace("label", " Label ").replace("entailment", "Entailment "),
    ],
)
def test_a_file_saved_another_way_gives_the_same_examples(content):
    write("rte/dev.tsv", content)
    assert load("rte").items == [Example("a", "b", label=0)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (RTE + "1\tc\tentailment\n", "train.tsv, line 3: expected 4 tab-separated columns"),
        (RTE + "1\tc\td\t\n", "line 3: 'label' should be one of entailment, not_entailment"),
        (RTE + "1\tc\td\t1\n", "line 3: 'label' should be one of entailment, not_entailment"),
        ("index\tsentence1\tsentence2\n0\ta\tb\n", "there is no column 'label'"),
        (
            (RTE + "1\tжизнь прекрасна и удивительна\td\tentailment\n").encode("cp1251"),
            "is not valid UTF-8",
        ),
        ("index\tsentence1\tsentence2\tlabel\n", "RTE train is empty"),
    ],
)
def test_a_broken_file_is_refused_with_its_line(harness, content, message):
    write("rte/train.tsv", content)
    outcome = harness("data show rte --data-dir data")
    assert outcome.status == 2
    assert message in outcome.err


def test_a_truncated_gzip_file_is_refused(harness):
    write("atomic2020/all.tsv.gz", gzip.compress(b"PersonX naps\txWant\tto rest\n" * 99)[:-9])
    assert "Cannot read" in harness("data show atomic2020 --data-dir data").err


def test_any_text_survives_the_reader(tmp_path):
    text = st.text(st.characters(codec="utf-8", exclude_characters="\t\r\n"))

    @given(st.lists(text))
    def check(texts):
        path = write("any.tsv", "n\ttext\n" + "".join(f"1\t{text}\n" for text in texts))
        assert [record["text"] for record in read_tsv(path)] == texts

    check()


def test_show_counts_what_is_there_and_names_what_is_not(harness):
    write("rte/train.tsv", RTE)
    outcome = harness("data show rte --data-dir data --json")
    assert outcome.json["splits"]["train"]["labels"] == {"entailment": 1, "not_entailment": 0}
    assert outcome.json["missing"] == ["dev"]
    assert "Cannot find RTE dev" in outcome.err


def test_a_partial_copy_is_footnoted_and_a_changed_label_reruns(compare, trained):
    for split, text in (("train", "c"), ("dev", "e")):
        write(f"rte/{split}.tsv", RTE + f"1\t{text}\td\tnot_entailment\n")
    outcome = compare("--injectors none --task rte --data-dir data")
    assert "RTE dev is a partial copy: 2 rows, where the official one has 277" in outcome.out
    write("rte/train.tsv", RTE + "1\tc\td\tentailment\n")
    compare("--injectors none --task rte --data-dir data")
    assert len(trained) == 2


@pytest.mark.parametrize("name", ["cola", "mrpc", "rte", "sst2", "stsb", "wnli"])
def test_the_real_files_have_the_official_sizes(harness, real_data, name):
    splits = harness(f"data show {name} --json --data-dir", real_data).json["splits"]
    sizes = {split: data.size for split, data in TASKS[name].splits.items()}
    assert {split: counts["examples"] for split, counts in splits.items()} == sizes
