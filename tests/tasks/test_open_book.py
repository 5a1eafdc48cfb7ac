"""QASC, e-CARE, OpenBookQA and SocialIQa: their files, and where their gold facts may go."""

import gzip
import json
from pathlib import Path
from types import SimpleNamespace

import pyarrow
import pyarrow.parquet
import pytest

import tiny
from datafiles import inputs, write
from harness import Entry, Example, FromTask, HarnessError, Injector, KnowledgeSource, hookimpl

LETTERED = [{"text": "cats", "label": "A"}, {"text": "owls", "label": "B"}]
ON_THE_HUB = {"text": ["cats", "owls"], "label": ["A", "B"]}
QASC = {"answerKey": "B", "fact1": "Owls hunt.", "fact2": "Mice hide.", "combinedfact": "It is B."}
SOCIAL = {"context": "Kai ran.", "question": "Why?", "answerA": "x", "answerB": "y", "answerC": "z"}
QUESTION = {"stem": "Who hunts?", "choices": LETTERED}

# Per task: its official files; the Hub's row; and the example that both must give.
CASES = {
    "qasc": (
        {"dev.jsonl": json.dumps({"question": QUESTION, **QASC})},
        {"question": "Who hunts?", "choices": ON_THE_HUB, **QASC},
        Example(
            "Who hunts?", label=1, choices=("cats", "owls"), facts=("Owls hunt.", "Mice hide.")
        ),
    ),
    "openbookqa": (
        {"Data/Additional/dev_complete.jsonl": json.dumps({"question": QUESTION, **QASC})},
        {"question_stem": "Who hunts?", "choices": ON_THE_HUB, **QASC},
        Example("Who hunts?", label=1, choices=("cats", "owls"), facts=("Owls hunt.",)),
    ),
    "ecare": (
        {
            "dev_full.jsonl": '{"premise": "Mice hid.", "ask-for": "cause", "hypothesis1": "x", '
            '"hypothesis2": "y", "label": 1, "conceptual_explanation": "Owls hunt."}'
        },
        None,
        Example(
            "Mice hid.",
            "cause",
            label=1,
            choices=("x", "y"),
            cluster="Mice hid.",
            facts=("Owls hunt.",),
        ),
    ),
    "socialiqa": (
        {"dev.jsonl": json.dumps(SOCIAL), "dev-labels.lst": "3\n"},
        {**SOCIAL, "label": "3"},
        Example("Kai ran.", "Why?", label=2, choices=("x", "y", "z"), cluster="Kai ran."),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_official_files_plain_or_gzipped(name):
    files, _, expected = CASES[name]
    write(name, files)
    assert inputs().split(name, "dev").items == [expected]
    [path] = Path("data").rglob("*.jsonl")
    Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()
    assert inputs().split(name, "dev").items == [expected]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case[1]])
def test_the_hubs_columns(name):
    _, row, expected = CASES[name]
    Path("data", name).mkdir(parents=True)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), f"data/{name}/validation.parquet")
    assert inputs().split(name, "dev").items == [expected]


def test_the_book_loses_only_the_quotes_around_each_line():
    write("openbookqa", {"Data/Main/openbook.txt": '"owls say "who""\r\n\r\nmice hide\r\n'})
    assert inputs().knowledge("openbook").items == [Entry('owls say "who"'), Entry("mice hide")]


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("qasc", [8_134, 926]),
        ("ecare", [14_928, 2_122]),
        ("openbookqa", [4_957, 500, 500]),
        ("socialiqa", [33_410, 1_954]),
    ],
)
def test_the_real_files_have_the_official_sizes(harness, real_data, name, sizes):
    splits = harness(f"data show {name} --json --data-dir", real_data).json["splits"].values()
    assert [split["examples"] for split in splits] == sizes
    assert [split["official_rows"] for split in splits] == sizes
    assert [split["with_facts"] for split in splits] == ([0, 0] if name == "socialiqa" else sizes)


def qasc_rows(count, seed):
    return [
        {
            "question": {
                "stem": text,
                "choices": [
                    {"text": tiny.NOUNS[(number + place) % 8], "label": letter}
                    for place, letter in enumerate("ABC")
                ],
            },
            "answerKey": "ABC"[number % 3],
            "fact1": f"{text} good",
            "fact2": f"a {tiny.NOUNS[number % 8]} feels bad",
            "combinedfact": "zebra",
        }
        for number, text in enumerate(tiny.sentences(count, seed))
    ]


def write_qasc(**splits):
    write("qasc", {f"{name}.jsonl": "\n".join(map(json.dumps, r)) for name, r in splits.items()})


def without(rows, *keys):
    return [{key: value for key, value in row.items() if key not in keys} for row in rows]


def test_the_pool_has_each_fact_of_every_split_once_and_never_the_combined_fact():
    first, second = qasc_rows(2, 0)
    train = [first | {"fact1": "Owls hunt.", "fact2": "Mice hide."}]
    write_qasc(train=train, dev=[second | {"fact1": "mice  hide", "fact2": "Bats fly."}])
    pool = [entry.text for entry in inputs().knowledge("qasc-facts").items]
    assert pool == ["Bats fly.", "mice  hide", "Owls hunt."]
    write_qasc(train=without(train, "fact1", "fact2"), dev=without(train, "fact1", "fact2"))
    with pytest.raises(HarnessError, match="this copy of QASC has no gold facts"):
        inputs().knowledge("qasc-facts")


@pytest.mark.parametrize("query", ["example", "candidate"])
def test_no_label_and_no_gold_fact_reaches_any_row_but_the_gold_one(compare, harness, query):
    train, dev = qasc_rows(24, 0), qasc_rows(12, 1)
    Path("facts.txt").write_text("\n".join(row["fact1"] for row in train + dev))
    line = (
        "--injectors concat,ok,expbert,continue --task qasc --data-dir data --knowledge facts.txt "
        f"--controls random,gold --query {query} --keep-models"
    )

    def outputs(out, *examples):
        return {
            row: harness(
                f"predict {cell['runs'][0]} --out {out} --data-dir data --json --device cpu",
                *examples,
            ).json
            for row, cell in tiny.cells(out).items()
            if cell["control"] != "gold"
        }

    write_qasc(train=train, dev=dev)
    assert compare(f"{line} --out whole").status == 0
    whole = outputs("whole", "--split", "dev")
    for row, answers in whole.items():
        assert [a["prediction"] for a in answers] == tiny.cells("whole")[row]["predictions"][0]

    # A comparison cannot do without labels, so it gets wrong ones, and `predict` gets none.
    bare = without(dev, "answerKey", "fact1", "fact2", "combinedfact")
    write_qasc(dev=[row | {"answerKey": "A"} for row in bare], test=bare)
    assert compare(f"{line} --out bare").status == 0
    assert outputs("bare", "data/qasc/test.jsonl") == whole
    assert len(whole) == 9
    for row in whole:
        assert tiny.cells("bare")[row]["predictions"] == tiny.cells("whole")[row]["predictions"]
    assert tiny.cells("bare")["concat (gold)"]["reason"] == "QASC dev has no gold facts."

    gold = tiny.cells("whole")["concat (gold)"]["runs"][0]
    refused = harness(f"predict {gold} data/qasc/test.jsonl --out whole --data-dir data")
    assert (refused.status, "the input has none" in refused.err) == (2, True)


def test_a_plugin_is_never_handed_a_gold_fact(compare, plugins):
    seen = {"describe": [], "context": [], "source": []}

    class Prying(Injector):
        def stages(self, context):
            context.knowledge("prying")
            seen["context"] += context.examples("qasc")
            return ()

        def describe(self, example):
            seen["describe"].append(example)
            return ()

        def wrap(self, backbone, context):
            return super().wrap(backbone, context)

    def convert(examples):
        seen["source"] += examples
        return [Entry("a")]

    source = KnowledgeSource(title="prying", data=FromTask("qasc", convert))
    plugins["prying"] = SimpleNamespace(
        harness_injectors=hookimpl(lambda: {"prying": Prying}),
        harness_knowledge=hookimpl(lambda: {"prying": source}),
    )
    write_qasc(train=qasc_rows(8, 0), dev=qasc_rows(4, 1))
    assert compare("--injectors prying --task qasc --data-dir data").status == 0
    for examples in seen.values():
        assert {example.facts for example in examples} == {()}


def test_changed_gold_facts_retrain_the_gold_row_alone(compare, trained):
    train, dev = qasc_rows(8, 0), qasc_rows(4, 1)
    Path("facts.txt").write_text("\n".join(row["fact1"] for row in dev))
    line = "--injectors concat --task qasc --data-dir data --knowledge facts.txt --controls gold"
    write_qasc(train=train, dev=dev)
    compare(line)
    assert tiny.cells()["concat + bm25"]["facts_in_source"] == 0.5
    write_qasc(dev=without(dev, "fact2"))
    compare(line)
    assert trained[3:] == ["concat (gold), QASC, seed 0"]
    assert tiny.cells()["concat + bm25"]["facts_in_source"] == 1


def test_the_table_says_open_book_on_the_rows_that_read_the_pool(compare):
    write_qasc(train=qasc_rows(8, 0), dev=qasc_rows(4, 1))
    outcome = compare("--injectors concat,continue --task qasc --data-dir data")
    kinds = {row: {c["kind"] for c in cell["caveats"]} for row, cell in tiny.cells().items()}
    assert [row for row in kinds if "open-book" in kinds[row]] == ["concat + bm25", "continue"]
    assert "QASC is open-book here" in outcome.out
    Path("other.txt").write_text("the owl follow a frog and a cat")
    outcome = compare("--injectors concat --task qasc --data-dir data --knowledge other.txt")
    assert ("open-book" in outcome.out, "holds 0% of the facts" in outcome.out) == (False, True)


def test_each_task_has_its_own_retriever_and_cap_unless_the_user_chooses(compare):
    write_qasc(train=qasc_rows(8, 0), dev=qasc_rows(4, 1))
    compare("--injectors concat --task toy,qasc --data-dir data --set bm25.k=9")
    caps = {key: cell["options"].get("max_knowledge") for key, cell in tiny.cells().items()}
    assert caps == {
        ("none", "toy"): None,
        ("none", "qasc"): None,
        ("concat + window", "toy"): 8,
        ("concat + bm25:k=9", "qasc"): 4,
    }
    compare("--injectors concat --task toy,qasc --data-dir data --retrievers bm25")
    assert {row for row, _ in tiny.cells()} == {"none", "concat + bm25"}


def test_a_folder_named_as_a_new_built_in_task_is_pointed_out(compare):
    write_qasc(train=qasc_rows(8, 0), dev=qasc_rows(4, 1))
    Path("qasc").mkdir()
    assert "give --task ./qasc" in compare("--injectors none --task qasc --data-dir data").err
