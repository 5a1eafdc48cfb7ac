"""A stage that is meant to take knowledge in trains until it has, within its cap."""

from pathlib import Path

import pytest

import tiny
from harness import Leaderboard


@pytest.fixture
def stages(compare):
    Path("facts.txt").write_text("\n".join(dict.fromkeys(tiny.sentences(12))))

    def run(line, *more):
        outcome = compare(f"{line} --knowledge facts.txt --forgetting none --workers 0", *more)
        assert outcome.status == 0, outcome.err
        return [cell for cell in Leaderboard.read("results").cells if cell.stages]

    return run


def test_by_default_a_users_own_facts_are_all_trained_on_up_to_the_cap(stages):
    [cell] = stages("--injectors continue")
    [stage] = cell.stages
    assert (stage["texts"], stage["epochs"], stage["capped"]) == (12, 5 + 10 + 20, True)
    assert "stage-cap" in [caveat.kind for caveat in cell.caveats]


def test_it_stops_once_it_has_learnt_and_its_control_trains_for_as_long(stages, stock_models):
    line = "--injectors continue:learning_rate=3e-3:epochs=15 --controls random"
    method, control = (cell.stages[0] for cell in stages(line, "--model", stock_models("llama")))
    learnt = [s["held_out_loss"]["after"] / s["held_out_loss"]["before"] for s in (method, control)]
    assert learnt[0] <= 0.25 < learnt[1]
    assert method["epochs"] == control["epochs"] < 7 * 15
    assert not method["capped"]


def test_a_source_of_which_it_sees_only_a_sample_marks_its_row(stages):
    [cell] = stages("--injectors continue:max_texts=4:epochs=1")
    assert any("4 of the 12 texts" in warning for warning in cell.warnings)
