"""Error analysis: every prediction as a line, and the counts of fixed and broken examples."""

import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tiny
from boards import board, cell, simulate
from harness import Leaderboard
from harness._contracts.results import Changes


def lines_of(outcome):
    assert outcome.status == 0, outcome.err
    return list(csv.DictReader(io.StringIO(outcome.out)))


def test_a_folder_gives_texts_probabilities_and_knowledge_and_the_json_none(compare, harness):
    assert compare("--injectors concat --task toy-choice,toy-score --seeds 2").status == 0
    lines, cells = lines_of(harness("report results --format predictions")), tiny.cells()
    assert len(lines) == 2 * 2 * 2 * 12
    examples, known = tiny.questions(12, 1), {entry.text for entry in tiny.entries()}
    for line in lines:
        stored = cells[line["row"].partition(" @ ")[0], line["task"]]
        assert line["prediction"] == str(stored["predictions"][int(line["seed"])][int(line["id"])])
        assert set(json.loads(line["retrieved"])) <= known
        if line["task"] == "toy-score":
            assert line["correct"] == line["probabilities"] == ""
            continue
        example, chances = examples[int(line["id"])], json.loads(line["probabilities"])
        assert (line["text"], line["gold_answer"]) == (
            example.query,
            example.choices[example.label],
        )
        assert (len(chances), sum(chances)) == (len(example.choices), pytest.approx(1, abs=1e-3))
        assert chances[int(line["prediction"])] == max(chances)
    assert {line["row"].split()[0] for line in lines if line["retrieved"] != "[]"} == {"concat"}

    frame = Leaderboard.read("results").predictions().query("task == 'toy-choice'")
    for row, accuracy in frame.groupby("row").correct.mean().items():
        stored = cells[row.partition(" @ ")[0], "toy-choice"]
        assert accuracy == pytest.approx(stored["metrics"]["accuracy"]["mean"])
    bare = lines_of(harness("report results/leaderboard.json --format predictions"))
    assert [line["prediction"] for line in bare] == [line["prediction"] for line in lines]
    assert "text" not in bare[0]
    assert examples[0].text not in Path("results/leaderboard.json").read_text()


@pytest.mark.parametrize("seeds", [1, 2, 3, 4])
def test_fixed_minus_broken_is_the_difference(seeds):
    of, systems = simulate(np.random.default_rng(seeds), (0.6, 0.63), seeds, examples=800)
    cells = [cell(name, own, of) for name, own in zip(("none", "ok"), systems, strict=True)]
    stale = Changes(fixed=72, broken=128, clearest_fixed=[], clearest_broken=[])
    assessed = replace(board([of], cells), changes={cells[1].key: stale}).merge()
    [changes], gain = assessed.changes.values(), assessed.cells[1].differences["baseline"].value
    assert changes.fixed - changes.broken == pytest.approx(800 * gain, abs=0.51)
    assert min(changes.fixed, changes.broken) > 0
