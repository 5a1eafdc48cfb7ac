import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from boards import board, cell, simulate

OF, (NONE, OK, AGAIN, BROKEN) = simulate(np.random.default_rng(0), (0.6, 0.8, 0.8, 0.6), 3)
BASELINE = board([OF], [cell("none", NONE, OF), cell("ok", OK, OF)])


def with_ok(predictions=OK, **changes):
    return board([OF], [BASELINE.cells[0], cell("ok", predictions, OF, **changes)])


@pytest.fixture
def gate(harness):
    def run(candidate, flags="", baseline=BASELINE):
        for name, one in (("a.json", baseline), ("b.json", candidate)):
            Path(name).write_text(one if isinstance(one, str) else one.to_json())
        return harness(f"gate a.json b.json {flags}")

    return run


def edited(edit):
    stored = json.loads(BASELINE.to_json())
    edit(stored)
    return json.dumps(stored)


def test_identical_predictions_pass_even_strictly_and_with_one_seed(gate):
    assert gate(BASELINE, "--strict --margin 0").out.endswith("The gate passed: 2 pass.\n")
    assert gate(with_ok(OK[:1]), "--strict").status == 0


def test_more_seeds_than_the_baseline_has_are_not_identical_and_new_warnings_show(gate):
    candidate = with_ok([OK[0], *[[0] * 277] * 2]).merge()
    outcome = gate(candidate, "--strict", baseline=with_ok(OK[:1]))
    assert (outcome.status, "WARNING: collapsed to one class" in outcome.out) == (1, True)


def test_a_small_change_passes_once_a_larger_drop_is_ruled_out(gate):
    nudged = OK.copy()
    nudged[0, :2] ^= 1
    assert gate(with_ok(nudged), "--strict").status == 0
    assert gate(with_ok(nudged), "--strict --margin 0").status == 1


def test_a_regression_fails_unless_the_margin_allows_it_and_a_gain_passes(gate):
    outcome = gate(with_ok(BROKEN))
    assert (outcome.status, "ok @ m on t: regressed" in outcome.out) == (1, True)
    assert gate(with_ok(BROKEN), "--margin 0.4 --strict").status == 0
    assert gate(BASELINE, "--strict", baseline=with_ok(BROKEN)).status == 0


@pytest.mark.parametrize("predictions", [AGAIN, BROKEN[:1]])
def test_an_inconclusive_cell_warns_and_fails_only_under_strict(gate, predictions):
    outcome = gate(with_ok(predictions))
    assert (outcome.status, "WARNING: ok @ m on t: inconclusive" in outcome.out) == (0, True)
    assert gate(with_ok(predictions), "--strict").status == 1


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda ok: ok.update(status="failed", reason="No memory."), "is failed. No memory."),
        (lambda ok: ok.update(status="incomplete"), "is incomplete"),
        (lambda ok: ok.update(status="unsupported"), "missing"),
        (lambda ok: ok["metrics"]["accuracy"].update(mean=np.nan), "is NaN"),
        (lambda ok: ok["metrics"]["accuracy"]["scores"].__setitem__(1, np.nan), "is NaN"),
        (lambda ok: ok["predictions"][0].__setitem__(1, np.nan), "is NaN"),
        (lambda ok: ok["metrics"]["accuracy"].update(mean=None), "does not follow"),
        (lambda ok: ok["metrics"]["accuracy"].update(mean=0.99), "does not follow"),
        (lambda ok: ok["predictions"][0].pop(), "lacks predictions"),
        (lambda ok: ok["predictions"].pop(), "lacks a seed"),
    ],
)
def test_a_cell_without_a_sound_score_fails(gate, edit, message):
    outcome = gate(edited(lambda stored: edit(stored["cells"][1])))
    assert (outcome.status, message in " ".join(outcome.out.split())) == (1, True), outcome.out


def test_a_deleted_cell_fails_and_a_new_one_does_not(gate):
    fewer = replace(BASELINE, cells=BASELINE.cells[:1])
    assert gate(fewer).out.endswith("The gate failed: 1 pass, 1 missing.\n")
    assert gate(fewer).status == 1
    assert gate(BASELINE, "--strict", baseline=fewer).status == 0
    assert gate(with_ok(status="failed"), baseline=fewer).status == 1


@pytest.mark.parametrize(
    ("candidate", "flags", "message"),
    [
        (edited(lambda stored: stored["tasks"]["t"].update(digest="x")), "", "not comparable"),
        (
            edited(
                lambda stored: (
                    stored["tasks"]["t"]["gold"].reverse() or stored["tasks"]["t"]["gold"].pop()
                )
            ),
            "",
            "not comparable",
        ),
        (board([OF], [cell("none", NONE, OF, "other")]), "", "no cell in common"),
        (edited(lambda stored: stored.update(format=2)), "", "from a newer"),
        (edited(lambda stored: stored["cells"][0].pop("seeds")), "", "cells.0.seeds"),
        (BASELINE.to_json()[:-40], "", "is damaged"),
        ("[]", "", "is not a leaderboard (it is not a JSON object)"),
        (BASELINE, "--margin 2", "is a fraction"),
        (BASELINE, "--margin nan", "is a fraction"),
    ],
    ids=range(9),
)
def test_what_cannot_be_compared_is_status_2(gate, candidate, flags, message):
    outcome = gate(candidate, flags)
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


def test_training_time_is_limited_only_on_request(gate):
    slower = with_ok(cost={"train_seconds": [5.0] * 3})
    assert [gate(slower, flags).status for flags in ("", "--max-time-growth 0.7")] == [0, 0]
    outcome = gate(slower, "--max-time-growth 0.5")
    assert (outcome.status, "3.0 s became 5.0 s" in outcome.out) == (1, True)


def test_differences_in_environment_and_settings_are_listed(gate):
    candidate = with_ok(settings=BASELINE.cells[1].settings | {"epochs": 1})
    out = gate(replace(candidate, environments=[{"torch": "3.0"}])).out
    assert "torch was 2.13.0, and is 3.0" in out
    assert "t: epochs was 3, and is 1" in out


def test_junit_and_the_summary_say_what_the_gate_did(gate):
    odd = "<b>a|b\x00"
    rows = {"same": (OK, OK), "noisy": (OK, AGAIN), odd: (OK, BROKEN)}
    old, new = (board([OF], [cell(n, own[i], OF) for n, own in rows.items()]) for i in (0, 1))
    assert gate(new, "--junit out/gate.xml --summary gate.md", baseline=old).status == 1
    [suite] = ElementTree.parse("out/gate.xml").getroot()
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert suite.find("testcase[failure]").get("name") == r"<b>a|b\x00 @ m"
    summary = Path("gate.md").read_text()
    assert summary.startswith("### The gate failed: 1 pass, 1 inconclusive, 1 regressed.")
    assert r"| \<b\>a\|b" in summary
