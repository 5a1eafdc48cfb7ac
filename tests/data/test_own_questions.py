"""Files of questions and written answers."""

import json
from pathlib import Path

import pytest

from harness import HarnessError
from harness._data.load import load_split
from harness._data.locate import Locator
from harness._data.own.task import own_task
from harness._progress import Progress


def read(name, content=None):
    if content is not None:
        Path(name).write_text(content, encoding="utf-8")
    task = own_task(name, Progress(), download=False)
    return task, load_split(task, "dev", Locator(None, Progress(), download=False)).items


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.csv", "question,answer\nWho?,Ada\nWhen?,1975\n"),
        ("q.csv", "\ufeffQuiz\n\nID;Answer;Question;Page\n1;Ada ;Who?;3\n;;;\n2;1975;When?;4\n"),
        ("q.tsv", "query\tground_truth\tsource\nWho?\tAda\ta.md\nWhen?\t1975\tb.md\n"),
        ("q.csv", 'question,answers\nWho?,[\'Ada\']\nWhen?,"[""1975""]"\n'),
        ("q.jsonl", '{"q": "Who?", "a": "Ada"}\n{"q": "When?", "a": 1975}'),
        (
            "q.json",
            json.dumps(
                [
                    {"question": q, "answers": {"text": [a], "answer_start": [n]}}
                    for q, a, n in [("Who?", "Ada", 1), ("When?", "1975", 2)]
                ]
            ),
        ),
    ],
)
def test_forms_need_no_settings(name, content):
    task, examples = read(name, content)
    assert (task.shape, task.metrics, list(task.splits), task.caveats) == (
        "generation",
        ("match",),
        ["dev"],
        (),
    )
    assert [(e.text, e.pair, e.answers) for e in examples] == [
        ("Who?", None, ("Ada",)),
        ("When?", None, ("1975",)),
    ]


def test_aliases_and_numbers():
    _, examples = read(
        "q.csv",
        'question,answer,aliases\nWho?,Ada,"[""Lovelace""]"\nWhen?,1975.0,\nWhere?,"(1, 2)",\n',
    )
    assert [e.answers for e in examples] == [("Ada", "Lovelace"), ("1975", "1975.0"), ("(1, 2)",)]


def test_a_passage_is_a_gold_fact_and_no_part_of_the_question():
    task, examples = read(
        "q.csv", "context,question,answer\nAda came.,Who?,Ada\nIn 1975.,When?,1975\n"
    )
    assert [(e.query, e.facts) for e in examples] == [
        ("Who?", ("Ada came.",)),
        ("When?", ("In 1975.",)),
    ]
    assert task.knowledge.startswith("facts:")


def test_joined_aliases_are_asked_about_and_the_advice_works():
    with pytest.raises(HarnessError, match="several right answers") as error:
        read("q.csv", "question,answer\nWho?,Ada|Lovelace\nWhen?,1975\n")
    assert "Save this as q.toml" in str(error.value)
    advice = (
        str(error.value)
        .partition("\n\n")[2]
        .replace('# answer_separator = "|"', 'answer_separator = "|"')
    )
    assert read("q.toml", advice)[1][0].answers == ("Ada", "Lovelace")


def test_unknown_columns_are_asked_about():
    with pytest.raises(HarnessError, match='# answers = "antwort"'):
        read("q.csv", "Frage,Antwort\nWer?,Ada\nWann?,1975\n")
    assert read("q.toml", 'file = "q.csv"\nanswers = "antwort"')[1][0].answers == ("Ada",)
    with pytest.raises(HarnessError, match="cannot tell what is in 'hint'"):
        read("q.csv", "question,hint,answer\nWho?,She came first,Ada\nWhen?,It is a year,1975\n")


def test_two_columns_that_could_be_the_answer_are_asked_about():
    with pytest.raises(HarnessError, match='# answers = "ground_truth"'):
        read("q.csv", "question,answer,ground_truth\nWho?,No idea,Ada\nWhen?,Never,1975\n")
    assert read("q.toml", 'file = "q.csv"\nanswers = "ground_truth"')[1][0].answers == ("Ada",)


def test_an_empty_answer_names_its_line():
    with pytest.raises(HarnessError, match=r"line 3: the answer.*q\.toml"):
        read("q.csv", "question,answer\nWho?,Ada\nWhen?,\n")


def test_a_long_answer_is_within_reach():
    task, _ = read("q.csv", f'question,answer\nWho?,"{"word " * 60}\nmore"\nWhen?,1975\n')
    assert (task.decoding.max_tokens, task.decoding.stop) == (128, ())


def test_recurring_answers_stay_classes_where_there_is_training():
    rows = "question,answer\n" + "".join(f"Is it {n}?,{('yes', 'no')[n % 2]}\n" for n in range(10))
    Path("task").mkdir()
    Path("task/train.csv").write_text(rows)
    assert read("./task")[0].shape == "classification"
    assert read("task/train.csv")[0].shape == "generation"


def test_one_file_with_candidates_is_scored_whole():
    task, examples = read("q.csv", "question,a,b,answer\nWho?,Ada,Bo,A\nWhen?,now,then,B\n")
    assert (task.shape, list(task.splits), [e.label for e in examples]) == (
        "multiple-choice",
        ["dev"],
        [0, 1],
    )


def test_data_show_tells_questions_from_knowledge(harness):
    example = Path(__file__).parents[2] / "examples" / "observatory"
    assert (
        harness("data show --json", example / "questions.csv").json["splits"]["dev"]["examples"]
        == 30
    )
    assert (
        harness("data show --json", example / "documents").json["first"][0]["source"]
        == "safety.html"
    )


def test_the_cap_on_an_answer_covers_the_scored_file_beside_a_training_file():
    Path("asked").mkdir()
    Path("asked/train.csv").write_text("question,answer\nWho?,Ann\nWhen?,Today\nWhere?,Here\n")
    Path("asked/dev.csv").write_text(f"question,answer\nWhy?,{'because ' * 30}\n")
    assert read("./asked")[0].decoding.max_tokens == 128
