"""Rows of the form A+B, and the noisy control."""

from pathlib import Path

import pytest

import tiny
from harness import Leaderboard
from harness._run.stages import _apply

FACTS = {noun: tiny.VERBS[number % 6] for number, noun in enumerate(tiny.NOUNS)}


@pytest.fixture
def asking(stock_models):
    rows = "".join(f"the {n}?,{v},{n} {v} me.\n" for n, v in FACTS.items())
    Path("q.csv").write_text(f"question,answer,context\n{rows}")
    Path("t.csv").write_text(
        "".join(["head,relation,tail\n", *(f"{n},{v},me\n" for n, v in FACTS.items())])
    )
    return f"--task q.csv --knowledge t.csv --retrievers bm25 --model {stock_models('llama')}"


def answers(board, method):
    frame = board.predictions()
    return list(frame[frame.row.str.startswith(f"{method} @")].prediction)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("continue", ["kl=0", "learning_rate=0.003"]),
        ("lora", ["kl=0", "stage_learning_rate=0.01"]),
        ("memit", ["steps=3", "preservation=1"]),
    ],
)
def test_it_is_the_first_parts_model_under_the_second(
    compare, harness, asking, name, options, monkeypatch
):
    staged = []
    monkeypatch.setattr("harness._run.stages._apply", lambda *a: staged.append(a) or _apply(*a))
    spec = ":".join([f"{name}+concat", *(f"{name}.{option}" for option in options)])
    outcome = compare(f"--injectors {spec} {asking} --keep-models")
    assert outcome.status == 0, outcome.err
    board = Leaderboard.read("results")
    _, part, _, both = board.cells
    assert [cell.injector for cell in board.cells] == ["none", name, "concat", f"{name}+concat"]
    assert both.differences.keys() == {"baseline", f"part:{name}", "part:concat"}
    assert (len(staged), both.stages[0]["fingerprint"]) == (1, part.stages[0]["fingerprint"])
    expected = answers(board, both.method)
    assert expected not in (answers(board, part.method), answers(board, "concat + bm25"))

    kept = {
        p for p in Path("results/models").iterdir() for r in both.runs if p.name.endswith(r[:12])
    }
    assert [row["answer"] for row in harness(f"predict {kept.pop()} q.csv --json").json] == expected
    [kept] = Path("results/models").glob(f"*{part.runs[0][:12]}")
    assert harness(f"export {kept} exported").status == 0
    compare(f"--injectors concat {asking.rpartition(' ')[0]} ./exported --out again")
    assert answers(Leaderboard.read("again"), "concat + bm25") == expected


def test_adapters_stay_the_only_weights_that_fine_tuning_trains(compare):
    assert compare("--injectors concat+lora:lora.stage_epochs=1 --set lora.rank=2").status == 0
    cells = tiny.cells()
    both, part = (
        cells["concat+lora:lora.rank=2:lora.stage_epochs=1 + window"],
        cells["lora:rank=2:stage_epochs=1"],
    )
    assert both["cost"]["trainable_parameters"] == part["cost"]["trainable_parameters"]
    assert both["settings"]["learning_rate"] == part["settings"]["learning_rate"]


@pytest.mark.parametrize(
    ("spec", "advice"),
    [
        ("ok+concat", "cannot be combined"),
        ("cartridge+concat", "cannot be combined"),
        ("lora+kadapter", "cannot be combined"),
        ("lora+lora", "two different injectors"),
        ("lora+concat:rank=2", "lora.OPTION"),
        ("lora+conct", "concat"),
    ],
)
def test_what_cannot_be_combined_is_refused(compare, spec, advice):
    outcome = compare(f"--injectors {spec}")
    assert (outcome.status, advice in outcome.err) == (2, True), outcome.err


def test_the_noisy_control_hides_the_gold_fact_among_wrong_ones(compare, asking):
    assert compare(f"--injectors concat --controls noisy --seeds 2 {asking}").status == 0
    board = Leaderboard.read("results")
    frame = board.predictions()
    given = list(frame[frame.row.str.contains("noisy")].retrieved)
    gold = [f"{noun} {verb} me." for noun, verb in FACTS.items()] * 2
    assert [(len(set(own)), own.count(fact)) for own, fact in zip(given, gold, strict=True)] == [
        (3, 1)
    ] * 16
    assert {own.index(fact) for own, fact in zip(given, gold, strict=True)} == {0, 1, 2}
    assert given[:8] != given[8:]
    assert "noisy" in board.cells[1].differences
    assert board.cells[2].among_best == []
