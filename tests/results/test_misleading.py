"""A score that misleads carries a warning, and the warning names the true cause."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score

import tiny
from datafiles import folder
from harness import Example, Shape
from harness._model.examples import encode_examples
from harness._results.resampled import RESAMPLED

LONG = "the dog and the cat and the fox and the owl and the goat "


def run(compare, rows, flags="--injectors none", dev=None, toml=""):
    """The warnings of the last row, by kind, but for those that any tiny model earns."""
    other = [{k: f"a {v}" if k in ("text", "question") else v for k, v in r.items()} for r in rows]
    files = {
        "train.json": json.dumps(other),
        "dev.json": json.dumps(dev or rows),
        "task.toml": toml,
    }
    outcome = compare(f"{flags} --epochs 1 --task", f"./{folder(files)}")
    assert outcome.status == 0, outcome.err
    caveats = list(tiny.cells().values())[-1]["caveats"]
    usual = ("chance", "ignores-knowledge")
    return {c["kind"]: c["text"] for c in caveats if c["kind"] not in usual}


def questions(choices, **more):
    return [
        {
            "question": text,
            "choices": choices[n % 2 :] + choices[: n % 2],
            "label": n % 2 * (len(choices) - 1),
            **more,
        }
        for n, text in enumerate(tiny.sentences(8))
    ]


def reviews(count, seed=0):
    return [{"text": text, "label": n % 2} for n, text in enumerate(tiny.sentences(count, seed))]


def test_a_scored_split_of_one_class(compare, harness):
    dev = [row | {"label": int(n == 0)} for n, row in enumerate(reviews(20, 1))]
    assert "19 of its 20 examples are '0'" in run(compare, reviews(8), dev=dev)["one-class"]
    assert "WARNING: Nearly all of own dev has one class" in harness("data show own").out
    assert "one-class" not in run(compare, reviews(8), dev=reviews(20, 1))


def test_a_right_answer_that_is_listed_twice(compare):
    warnings = run(compare, questions(["cat", "cat"]), toml="first_choice = 0")
    texts = " ".join(caveat["text"] for caveat in tiny.cells()["none"]["caveats"])
    assert "8 of the 8 questions of own dev list their right answer twice" in texts
    assert "the best candidates tie in 8 of the 8 examples" in texts
    assert warnings.keys() == {"ties"}


@pytest.mark.parametrize(
    "rows",
    [
        questions(["cat", "owl"], passage="a good bird", question=LONG * 2),
        questions([f"{LONG}cat", f"{LONG}owl"], question=LONG * 2),
        questions(["cat", "owl"], question=LONG * 2),
    ],
)
def test_candidates_are_cut_last(compare, rows):
    assert run(compare, rows, "--injectors none --max-length 24").keys() <= {"collapse"}


def test_a_candidate_too_long_for_any_row_leaves_the_question_its_share(model):
    tokenizer = tiny.load(model).backbone.tokenizer
    example = Example("the dog", choices=("cat", LONG * 2))
    [encoded] = encode_examples([example], Shape.MULTIPLE_CHOICE, tokenizer, 20)
    [question] = tokenizer.encode([example.text])
    assert [row.ids[1 : 1 + len(question)] for row in encoded.rows] == [question] * 2
    assert len(encoded.rows[1]) == 20


def test_candidates_that_truncation_still_makes_equal(compare):
    warnings = run(
        compare, questions([f"{LONG}cat", f"{LONG}owl"]), "--injectors none --max-length 12"
    )
    assert warnings.keys() == {"equal-inputs", "ties"}
    assert (
        "8 of the 8 examples of own dev have two equal candidates after truncation"
        in (warnings["equal-inputs"])
    )


def test_examples_that_truncation_makes_equal(compare):
    rows = [*reviews(4), {"text": f"{LONG}good", "label": 1}, {"text": f"{LONG}bad", "label": 0}]
    warnings = run(compare, rows, "--injectors none --max-length 14")
    assert (
        "2 of the 6 examples of own dev have the same input as another" in warnings["equal-inputs"]
    )


def test_text_that_the_model_has_no_tokens_for(compare):
    warnings = run(compare, questions(["鶴", "鯨"], question="誰 cat"))
    assert "75% of the tokens of own dev are unknown to tiny-bert" in warnings["unknown-tokens"]
    assert "after tokenising" in warnings["equal-inputs"]
    assert "collapse" not in warnings


@pytest.mark.parametrize("quoted", ["{}. The answer is good.", "Question: {}, answer: good"])
def test_retrieved_knowledge_that_quotes_scored_examples(compare, quoted):
    dev = [
        {"text": f"the {noun} follow a very strange bird", "label": n % 2}
        for n, noun in enumerate(tiny.NOUNS[:2])
    ]
    Path("leak.txt").write_text(quoted.format(dev[0]["text"]) + "\na bird is strange")
    flags = "--injectors ok --knowledge leak.txt"
    assert "quotes 1 of the 2 examples of own dev" in run(compare, reviews(8), flags, dev)["leak"]
    Path("leak.txt").write_text("a bird is strange")
    assert "leak" not in run(compare, reviews(8), flags, dev)


def test_macro_f1_is_scikit_learns_on_the_table_and_on_every_resample(compare):
    rows = [row | {"label": n % 3} for n, row in enumerate(reviews(12))]
    run(compare, rows, toml='metrics = ["macro_f1"]')
    cell = tiny.cells()["none"]
    expected = f1_score([row["label"] for row in rows], cell["predictions"][0], average="macro")
    assert cell["metrics"]["macro_f1"]["mean"] == pytest.approx(expected)

    random = np.random.default_rng(0)
    gold, predicted = random.integers(6, size=(2, 10)).astype(float)
    counts = random.multinomial(10, [0.1] * 10, size=20)
    expected = [f1_score(gold.repeat(n), predicted.repeat(n), average="macro") for n in counts]
    assert RESAMPLED["macro_f1"](gold, predicted, counts.astype(float)) == pytest.approx(expected)
