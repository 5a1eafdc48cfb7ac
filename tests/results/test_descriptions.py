"""A stored run describes itself, so that a table needs nothing but runs."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import pytest

import tiny
from boards import board, cell, column
from harness import Data, Generated, Injector, Leaderboard, hookimpl
from harness._results.scores import with_scores


def from_runs_alone(harness):
    shutil.rmtree("alone", ignore_errors=True)
    shutil.copytree("results/runs", "alone/runs")
    return harness("report alone --all --format json").json


def by_row(stored):
    return {(cell["row"], cell["task"]): cell for cell in stored["cells"]}


def run_files():
    return {path.stem: path.read_bytes() for path in Path("results/runs").glob("*.json")}


def offer_task(plugins, name, change=lambda example: example, **fields):
    """`toy-choice` under another name, with a change to each scored example."""
    task = tiny.harness_tasks()["toy-choice"]
    dev = Data(origins=(Generated(lambda: list(map(change, tiny.questions(12, 1)))),))
    task = replace(task, splits={**task.splits, "dev": dev}, **fields)
    plugins["mine"] = SimpleNamespace(harness_tasks=hookimpl(lambda: {name: task}))


@pytest.mark.parametrize(
    "flags",
    [
        "--injectors concat,continue --task toy-choice --controls random --seeds 2",
        "--injectors concat --task toy-score --folds 2 --lr 1e-3,1e-2",
    ],
)
def test_the_runs_give_the_commands_table_even_if_it_was_killed(
    compare, harness, plugins, monkeypatch, flags
):
    def kill(*_):
        raise SystemExit(9)

    with monkeypatch.context() as patch:
        patch.setattr("harness._compare.collect", kill)
        assert compare(flags).status == 9
    stored = run_files()
    with monkeypatch.context() as patch:
        patch.delitem(plugins, "tiny")
        alone = from_runs_alone(harness)
    assert compare(flags).status == 0
    assert run_files() == stored
    assert by_row(alone) == by_row(tiny.board())
    assert alone | {"cells": []} == tiny.board() | {"cells": []}


def test_a_run_has_each_examples_answer_score_and_knowledge_but_no_text(compare):
    assert compare("--injectors concat --task toy-choice").status == 0
    shown, examples = tiny.cells()["concat + window"], tiny.questions(12, 1)
    text = run_files()[shown["runs"][0]].decode()
    run = json.loads(text)
    right = [answer == e.label for answer, e in zip(run["predictions"], examples, strict=True)]
    assert run["scores"] == {"accuracy": right}
    assert shown["metrics"]["accuracy"]["mean"] == fmean(right)
    assert (len(run["given"]), any(entries for [entries] in run["given"])) == (12, True)
    assert not any(item.text in text for item in (*examples, *tiny.entries()))


def test_a_reused_run_is_described_again(compare, harness, plugins, trained):
    line, facts = "--injectors concat --task mine", tuple(entry.text for entry in tiny.entries())
    offer_task(plugins, "mine", lambda example: replace(example, facts=("unknown",)))
    assert compare(f"{line} --seeds 2").status == 0
    assert tiny.cells()["concat + window"]["recall"] == [0, 0]
    offer_task(plugins, "mine", lambda e: replace(e, facts=facts), title="New", note="A new note.")
    assert (compare(line).status, len(trained)) == (0, 4)
    alone = from_runs_alone(harness)
    baseline, concat = alone["cells"]
    assert (alone["tasks"]["mine"]["title"], "A new note." in baseline["notes"]) == ("New", True)
    assert (len(concat["recall"]), min(concat["recall"]) > 0) == (2, True)


def test_a_run_that_two_tasks_share_is_in_both_columns(compare, harness, plugins):
    offer_task(plugins, "twin", lambda example: replace(example, group="all"))
    assert compare("--injectors none --task toy-choice,twin").status == 0
    assert len(run_files()) == 1
    assert by_row(from_runs_alone(harness)) == by_row(tiny.board())


def test_a_row_that_is_not_fine_tuned_shares_a_table_with_a_baseline_that_is(
    compare, harness, plugins
):
    class Untuned(Injector):
        fine_tunes = False

    plugins["mine"] = SimpleNamespace(harness_injectors=hookimpl(lambda: {"untuned": Untuned}))
    line = "--task toy-cloze --injectors"
    assert compare(f"{line} none --seeds 2").status == 0
    full = tiny.cells()["none"]["runs"]
    assert compare(f"{line} untuned --limit 8").status == 0
    assert harness("report results").status == 0
    baseline, untuned = from_runs_alone(harness)["cells"]
    assert (baseline["runs"], untuned["settings"]["epochs"]) == (full, 0)
    assert untuned["differences"]["baseline"]["verdict"]

    # Nor does such a row let its trial displace a table of rows that are not trained.
    assert compare(f"{line} none --epochs 0 --out zero-shot").status == 0
    assert compare(f"{line} untuned --limit 8 --out zero-shot").status == 0
    [shown] = Leaderboard.read_all("zero-shot").cells
    assert (shown.method, shown.settings["epochs"]) == ("none", 0)


def test_a_metric_may_be_the_mean_of_any_scores_of_the_examples():
    of = replace(column([0] * 400), metrics=["overlap"], groups=["a", "b"] * 200, chance=0)
    usual = np.random.default_rng(0).uniform(0, 0.8, 400)
    gains = np.tile([0.2, 0], 200)

    def row(name, scores):
        bare = cell(name, [[0] * 400], column([0] * 400), settings={"deterministic": True})
        return with_scores(replace(bare, example_scores={"overlap": [scores.tolist()]}), of)

    table = board([of], [row("none", usual), row("ok", usual + gains)]).merge()
    Path("board.json").write_text(table.to_json())
    baseline, ours = (table := Leaderboard.read("board.json").merge()).cells
    assert baseline.score == pytest.approx(usual.mean())
    found = ours.differences["baseline"]
    assert (found.value, found.verdict) == (pytest.approx(0.1), "better")
    assert found.high - found.value == pytest.approx(1.96 * gains.std() / 400**0.5, rel=0.05)
    assert ours.group_differences["a"]["baseline"].value == pytest.approx(0.2)
    assert "does not follow" in table.fault(replace(ours, example_scores=baseline.example_scores))
