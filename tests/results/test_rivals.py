"""A chosen rival, the rows that are level with the best, and what an undecided test needs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tiny
from boards import board, cell, simulate
from harness import HarnessError, Leaderboard

ACCURACIES = {"none": 0.6, "concat + bm25": 0.8, "ok + bm25": 0.79, "lora:lr=0.01": 0.62}


def made(title="T", seed=0, seeds=5, examples=1000):
    of, systems = simulate(
        np.random.default_rng(seed), ACCURACIES.values(), seeds, examples=examples
    )
    of = replace(of, title=title, digest=title)
    return board([of], [cell(*pair, of) for pair in zip(ACCURACIES, systems, strict=True)])


def test_every_row_is_tested_against_the_rival_and_no_other_verdict_moves():
    plain = made().merge()
    tested = plain.against("concat+bm25")
    verdicts = [getattr(c.differences.get("rival"), "verdict", None) for c in tested.cells]
    assert verdicts == ["worse", None, "inconclusive", "worse"]
    pairs = [(name, "concat") for name in ("none", "ok", "lora")]
    assert plain.differences(pairs) == [
        c.differences["rival"] for c in tested.cells if "rival" in c.differences
    ]
    for before, after in zip(plain.cells, tested.cells, strict=True):
        assert before.differences.get("baseline") == after.differences.get("baseline")
    assert "↑ is significantly better than concat + bm25" in " ".join(str(tested).split())
    assert tested.records()[0]["vs_rival_verdict"] == "worse"
    assert tested.against("none") == plain


def test_compare_stores_the_rival_and_report_can_choose_another(compare, harness, trained):
    outcome = compare("--injectors concat,ok --against expbert")
    assert (outcome.status, trained, "concat + window" in outcome.err) == (2, [], True)
    assert compare("--injectors concat,ok --against concat").status == 0
    assert Leaderboard.read("results").rival == tiny.board()["rival"] == "concat + window"
    again = harness("report results --format json --against ok").json
    assert ["rival" in cell["differences"] for cell in again["cells"]] == [True, True, False]


@pytest.mark.parametrize(
    ("pairs", "task", "message"),
    [
        ([("ok", "none")], None, "Say on which task"),
        ([("okk", "none")], "a", "okk"),
        ([("ok", "none")], "c", "task"),
        (("ok", "none"), "a", "a list of pairs"),
    ],
)
def test_a_pair_that_names_no_cell_is_refused(pairs, task, message):
    with pytest.raises(HarnessError, match=message):
        made("A").merge(made("B")).differences(pairs, task)


def test_all_that_are_shown_to_be_level_with_the_best_share_its_mark_and_rank(harness):
    def level(title, seed):
        of, [worst, best, bad] = simulate(
            np.random.default_rng(seed), [0.6, 0.8, 0.65], 3, examples=1000
        )
        of, close = replace(of, title=title, digest=title), best.copy()
        close[:, :1] = 1 - of.gold[0]
        rows = zip(ACCURACIES, (worst, best, close, bad), strict=True)
        return board([of], [cell(*row, of) for row in rows])

    both = level("A", 0).merge(level("B", 1))
    marks = {(c.method, mark) for c in both.cells for mark in c.among_best}
    assert marks == {(m, on) for m in ("concat + bm25", "ok + bm25") for on in ("task", "average")}
    Path("both.json").write_text(both.to_json())
    lines = harness("report both.json --format markdown").out.splitlines()[4:8]
    assert [line.split("|")[5].strip() for line in lines] == ["4", "=1", "=1", "3"]
    assert both.render("html").count("<b>") == 6


def undecided(seeds, examples, skill, seed):
    of, systems = simulate(
        np.random.default_rng(seed), (0.66, 0.7), seeds, examples=examples, skill=skill
    )
    cells = [cell(name, own, of) for name, own in zip(("none", "ok"), systems, strict=True)]
    return board([of], cells).differences([("ok", "none")])[0]


def test_noisy_seeds_call_for_more_seeds_and_that_many_are_about_enough():
    found = undecided(5, 8000, 0.1, seed=0)
    assert (found.verdict, found.examples_needed, found.needs_both) == ("inconclusive", None, False)
    later = undecided(found.seeds_needed, 8000, 0.1, seed=1)
    assert later.detectable == pytest.approx(abs(found.value), rel=0.5)


def test_where_seeds_agree_only_more_examples_help_and_that_many_are_about_enough():
    def with_equal_seeds(examples):
        of, systems = simulate(np.random.default_rng(0), (0.66, 0.7), 1, examples=examples)
        ours, theirs = (cell(str(n), own.repeat(3, 0), of) for n, own in enumerate(systems))
        return board([of], [ours, theirs]).differences([(ours, theirs)])[0]

    found = with_equal_seeds(150)
    assert (found.verdict, found.seeds_needed, found.needs_both) == ("inconclusive", None, False)
    later = with_equal_seeds(found.examples_needed)
    assert later.detectable == pytest.approx(abs(found.value), rel=0.3)
