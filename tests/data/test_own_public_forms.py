"""Small files in the forms of public data sets, each of which was once misread or a dead end."""

import json

import pytest

from datafiles import delimited, inputs
from harness import Entry, Example, HarnessError, Shape
from test_own_knowledge import chosen as described
from test_own_knowledge import read
from test_own_layouts import EXPECTED, advice, chosen, table, train


@pytest.mark.parametrize("metadata", ["source", "split"])
def test_metadata_is_not_taken_for_the_label_beside_an_id_that_repeats(metadata):
    rows = [[f"post {n}", n % 3, ("train", "test")[n % 2]] for n in range(12)]
    files = {"train.csv": delimited([["text", "intent_id", metadata], *rows])}
    examples = train(files | {"task.toml": chosen(files, 'label = "intent_id"')})
    assert examples == [Example(text, label=label) for text, label, _ in rows]


def test_a_label_that_is_also_given_by_name_needs_no_setting():
    rows = [[n, f"post {n}", n % 2, ("bad", "good")[n % 2], f"u{n}"] for n in range(8)]
    content = delimited([["QuestionID", "text", "label", "label_text", "user"], *rows])
    assert train({"train.csv": content}) == [Example(f"post {n}", label=n % 2) for n in range(8)]


@pytest.mark.parametrize("text", ["因为_太大了", "เพราะ_ใหญ่", "as _ is max_length"])
def test_a_blank_is_found_in_any_script(text):
    rows = [["sentence", "option1", "option2", "answer"], [text, "x", "y", 1], [text, "y", "x", 2]]
    [first, _] = train({"train.csv": delimited(rows)})
    assert inputs().task("own").shape is Shape.CLOZE
    assert first.blank == (text.index("_"), text.index("_") + 1)


def test_wrong_answers_that_share_a_cell_in_few_rows_are_asked_about():
    rows = [[f"q{n}", "oak", "elm" if n % 4 else "elm; fir"] for n in range(12)]
    files = {
        "train.csv": delimited([["question", "right", "wrong"], *rows]),
        "task.toml": 'choices = ["wrong", "right"]\nlabel = "right"',
    }
    examples = train(files | {"task.toml": chosen(files, 'choice_separator = ";"')})
    assert [e.choices for e in examples[:2]] == [("elm", "fir", "oak"), ("elm", "oak")]


def test_a_right_answer_that_is_a_number_is_never_taken_for_a_place():
    rows = [{"question": "q", "answer": n, "distractors": [1 - n, 7]} for n in (0, 1)]
    assert [e.label for e in train({"train.json": json.dumps(rows)})] == [2, 2]


def test_other_columns_are_not_offered_as_more_candidates():
    def row(e):
        options = dict(zip(("opa", "opb", "opc"), e.choices, strict=True))
        return {"question": e.text, **options, "cop": e.label, "exp": e.text, "hint": e.text}

    files = {"train.csv": table(row)}
    assert not [line for line in advice(files)[1] if line.startswith("choices")]
    assert train(files | {"task.toml": chosen(files, "ignore")}) == EXPECTED


def test_one_cell_of_candidates_under_another_name_is_offered():
    def row(e):
        return {"question": e.text, "candidates": "|".join(e.choices), "label": e.label}

    files = {"train.csv": table(row)}
    files["task.toml"] = chosen(files, "choices")
    assert train(files | {"task.toml": chosen(files, 'choice_separator = "|"')}) == EXPECTED


def test_an_answer_that_is_no_candidate_gets_that_cause():
    with pytest.raises(HarnessError, match="is not the candidate's text, number or letter"):
        train({"train.csv": "question,a,b,answer\nq,oak,elm,fir"})


@pytest.mark.parametrize("header", [("实体", "属性", "值"), ("from", "link", "to")])
def test_a_header_of_unknown_names_is_not_taken_for_a_triple(header):
    rows = [[f"owl {n}", ("eats", "sees")[n % 2], f"vole {n}"] for n in range(12)]
    content = delimited([header, *rows], delimiter="\t")
    lines = map('{} = "{}"'.format, ("head", "relation", "tail"), header)
    entries = read(content, "a.tsv", described(content, "a.tsv", *lines))
    assert [entry.text for entry in entries] == [f"{' '.join(row)}." for row in rows]


@pytest.mark.parametrize(
    ("content", "columns", "expected"),
    [
        (
            "borders\tCorby\tEly\nsupplies\tRye\tDeal",
            ["relation", "head", "tail"],
            Entry("Corby borders Ely.", "Corby"),
        ),
        (
            "".join(f"doc{n}\tOtter\tIt has {n} cubs.\n" for n in range(4)),
            ["", "key", "text"],
            Entry("It has 0 cubs.", "Otter"),
        ),
    ],
)
def test_three_columns_that_are_no_usual_triple_are_asked_about(content, columns, expected):
    toml = described(content, "a.tsv", f"columns = {json.dumps(columns)}")
    assert read(content, "a.tsv", toml)[0] == expected


def test_a_few_names_may_have_many_relations():
    relations = ["trades with", "borders", "aids", "visits", "accuses"]
    rows = [[a, r, b] for r in relations for a, b in (("Peru", "Chile"), ("Chile", "Peru"))]
    entries = read(delimited(rows, delimiter="\t"))
    assert [entry.text for entry in entries] == [f"{' '.join(row)}." for row in rows]


POSTS = [[f"post {n}", ("bad", "good")[n % 2]] for n in range(8)]
READ_POSTS = [Example(f"post {n}", label=n % 2) for n in range(8)]


def test_a_title_of_two_cells_is_not_taken_for_the_header():
    title = ["Exported", "1 March"]
    assert train({"train.csv": delimited([title, ["text", "mood"], *POSTS])}) == READ_POSTS
    with pytest.raises(HarnessError, match="such as 'humeur'"):
        train({"train.csv": delimited([title, ["texte", "humeur"], *POSTS])})


def test_a_table_of_one_column_is_offered_a_separator():
    files = {"train.csv": delimited([["text", "label"], *POSTS], delimiter="|")}
    assert train(files | {"task.toml": chosen(files, "separator")}) == READ_POSTS


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_list_may_be_in_a_text_file(indent):
    rows = [{"text": text, "label": label} for text, label in POSTS]
    assert train({"train.txt": json.dumps(rows, indent=indent)}) == READ_POSTS
    assert read(json.dumps(["Owls.", "Elks."], indent=indent)) == [Entry("Owls."), Entry("Elks.")]


def test_one_list_among_other_entries_is_not_taken_for_all_of_them():
    with pytest.raises(HarnessError, match="should hold a list"):
        read(json.dumps({"otter": ["It floats.", "It dives."], "owl": "It hunts."}), "a.json")


def test_a_passage_that_is_nan_is_absent():
    rows = [{"context": float("nan"), "question": "q", "label": 0}]
    rows += [{"context": "It rained.", "question": "r", "label": 1}]
    examples = train({"train.json": json.dumps(rows)})
    assert examples == [Example("q", label=0), Example("It rained.", "r", label=1)]
