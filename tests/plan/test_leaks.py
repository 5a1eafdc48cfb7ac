"""Nothing that is scored is trained on, or helps to choose."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import pytest

import tiny
from harness import Example, HarnessError, MaskedLM, Pretraining, Shape
from harness._data.load import Loaded
from harness._data.splits import (
    check_validation,
    cluster_members,
    content,
    exact_copies,
    hold_out,
    make_folds,
)
from harness._plan.leaks import without_passages
from harness._run.description import make_column

TASK = tiny.task(Shape.CLASSIFICATION, ("accuracy",), None, labels=("no", "yes"))
TEXTS = list(dict.fromkeys(tiny.sentences(200)))[:60]
FORMS = (
    str,
    str.upper,
    lambda text: f"  {text.replace(' ', chr(0xA0))}!",
    lambda text: f"“{text}…”",
)


@pytest.fixture
def tiny_validation():
    """The real limits hold here."""


def loaded(examples):
    return Loaded("T", examples, {}, len(examples), None)


@pytest.mark.parametrize("clustered", [False, True])
def test_copies_stay_together_in_folds_in_validation_and_in_the_test(clustered):
    examples = [
        Example(form(text), label=n % 2, cluster=f"{n} {k}" if clustered else None, group=str(n))
        for k, form in enumerate(FORMS)
        for n, text in enumerate(TEXTS)
    ]
    parts = [(f.train, f.scored) for f in make_folds(TASK, {"train": loaded(examples)}, 3)]
    for train, unseen in (*parts, hold_out(loaded(examples))):
        assert len(unseen.items) >= 50
        assert not {e.group for e in train.items} & {e.group for e in unseen.items}
    assert make_column(TASK, "dev", loaded(examples)).clusters == [*range(60)] * 4


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("1.5 + 2", "15 + 2"),
        ("is -3 odd", "is 3 odd"),
        ("6 * 3", "6 / 3"),
        ("C++", "C"),
        ("?!", "..."),
        ("कि", "का"),
    ],
)
def test_what_changes_the_meaning_makes_no_copy(first, second):
    assert content(Example(first)) != content(Example(second))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Example('"Don\'t"'), Example("`` don\u00b4t ''")),
        (Example("At 10:30, 1,000"), Example("at 10 : 30 , 1 , 000")),
        (Example("KIRMIZI İP"), Example("k\u0131rm\u0131z\u0131 ip")),
        (Example("a cat", "a fox"), Example("A fox.", "A cat.")),
    ],
)
def test_other_spellings_are_copies(first, second):
    assert content(first) == content(second)


def test_a_stock_phrase_does_not_tie_all_clusters_together():
    examples = [
        Example(t, cluster=str(n)) for n, text in enumerate(TEXTS) for t in (text, "Thanks")
    ]
    assert len(cluster_members(examples)) == len(TEXTS)


def write(split, texts):
    Path("own").mkdir(exist_ok=True)
    with Path(f"own/{split}.csv").open("w", newline="", encoding="utf-8") as file:
        rows = ([text, "ab"[number % 2]] for number, text in enumerate(texts))
        csv.writer(file).writerows([["text", "label"], *rows])


def test_training_leaves_out_copies_of_scored_examples_and_counts_them(compare):
    write("dev", TEXTS[:10])
    write("train", TEXTS[10:30])
    compare("--injectors none --task ./own --out clean")
    write("train", [*TEXTS[10:30], *(form(TEXTS[0]) for form in FORMS)])
    out = " ".join(compare("--injectors none --task ./own").out.split())
    assert tiny.cells()["none"]["runs"] == tiny.cells("clean")["none"]["runs"]
    assert "own train: training leaves out 4 rows for repeating a scored" in out


def test_a_training_set_of_copies_is_refused_unless_nothing_trains(compare):
    write("dev", TEXTS[:10])
    write("train", TEXTS[:10])
    outcome = compare("--injectors none --task ./own")
    assert (outcome.status, "none is left to train on" in outcome.err) == (2, True)
    assert compare("--injectors none --task ./own --epochs 0").status == 0


SETTINGS = {"epochs": 1, "learning_rate": 1, "batch_size": 1, "max_length": 9}
PASSAGE = "The keeper opened the gate at dawn. Nobody had seen the otters that week."


@pytest.mark.parametrize(
    ("scored", "texts", "kept"),
    [
        (Example(PASSAGE), [PASSAGE.upper(), f"A title. {PASSAGE} The end.", "Otters."], [2]),
        (Example(PASSAGE), [*PASSAGE.replace(". ", ".|").split("|"), "At dawn."], [2]),
        (Example(PASSAGE * 3 + " and more" * 40), ["Nobody had seen the otters that week."], [0]),
        (Example(PASSAGE[:35]), [f"Review: {PASSAGE[:34]}\tpositive", "A review."], [1]),
        (Example("Who opened it?", PASSAGE), [PASSAGE, "Who opened it?"], [1]),
        (
            Example("The keeper of the gate is", choices=("a", "b")),
            ["The keeper of the gate is Al."],
            [0],
        ),
        (
            Example("The keeper of the gate is _.", blank=(26, 27)),
            ["The keeper of the gate is Al."],
            [0],
        ),
        (Example(PASSAGE, facts=(PASSAGE,)), [PASSAGE], [0]),
        (
            Example("熊猫每天要吃很多竹子而且只住在中国西南的山里。"),
            ["你好。熊猫每天要吃很多竹子而且只住在中国西南的山里。再见"],
            [],
        ),
    ],
)
def test_a_stage_leaves_out_scored_passages_but_not_gold_facts(scored, texts, kept):
    stage = MaskedLM(texts=texts, spans=[(0, n) for n in range(len(texts))], **SETTINGS)
    assert without_passages(stage, [scored]) == (
        replace(stage, texts=[texts[i] for i in kept], spans=[(0, i) for i in kept]),
        len(texts) - len(kept),
    )
    own = Pretraining(title="", examples=list(map(Example, texts)), **SETTINGS)
    assert without_passages(own, [scored])[0].examples == [Example(texts[i]) for i in kept]


@pytest.mark.parametrize("flags", ["--preset paper", "--lr 0.1,0.2", "--select dev"])
def test_a_handful_of_validation_examples_never_chooses(compare, trained, flags):
    write("dev", TEXTS[:6])
    write("train", TEXTS[6:])
    outcome = compare(f"--injectors none --task ./own {flags}")
    assert (outcome.status, trained, "it takes 30 to choose" in outcome.err) == (2, [], True)


def test_copies_do_not_make_a_validation_set_larger():
    _, validation = hold_out(loaded([Example(text) for text in TEXTS[:30]] * 5))
    with pytest.raises(HarnessError, match="has 10 different examples"):
        check_validation(validation)


def test_a_model_that_was_kept_in_format_2_has_the_split_that_it_was_scored_on(compare, harness):
    write("train", [*TEXTS[:20], *map(str.upper, TEXTS[:20])])
    with exact_copies(enabled=True):
        compare("--injectors none --task ./own --keep-models")
        line = f"predict {tiny.cells()['none']['runs'][0]} --split dev --json"
    [file] = Path("results/models").glob("*/run.json")
    today = harness(line).json
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 2}))
    [run] = (json.loads(path.read_text()) for path in Path("results/runs").glob("*.json"))
    then = [pytest.approx(each, abs=1e-4) for each in run["probabilities"]]
    assert [one["outputs"] for one in harness(line).json] == then
    assert [one["outputs"] for one in today] != then


@pytest.mark.parametrize(("examples", "held_out"), [(90, 30), (300, 50), (1000, 100)])
def test_a_small_training_set_gives_a_larger_share_to_validation(examples, held_out):
    _, validation = hold_out(loaded([Example(str(number)) for number in range(examples)]))
    assert len(validation.items) == held_out
