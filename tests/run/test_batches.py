from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import tiny
from harness._run import trainer
from harness._run.batches import plan_batches
from training import SCHEDULE


@given(st.lists(st.sets(st.integers(0, 20)), min_size=1, max_size=300), st.integers(1, 9))
def test_shared_batches_have_every_example_once_an_epoch(sets, size):
    matches = [np.array(sorted(own), dtype=np.int32) for own in sets]
    schedule = replace(SCHEDULE, epochs=1, batch_size=size)
    batches = list(plan_batches(len(sets), schedule, 0, matches))
    assert sorted(np.concatenate(batches)) == list(range(len(sets)))
    assert len(batches) == schedule.steps(len(sets))
    assert sum(len(batch) != size for batch in batches) <= 1


def test_shared_batches_gather_examples_with_the_same_descriptions_anew_each_epoch():
    matches = [np.arange(3) + 3 * (example % 10) for example in range(160)]
    batches = list(plan_batches(160, replace(SCHEDULE, epochs=2), 0, matches))
    assert all(len(set(batch % 10)) == 1 for batch in batches)
    assert {frozenset(batch) for batch in batches[:20]} != {frozenset(b) for b in batches[20:]}


def test_shared_batches_are_asked_for_are_the_same_for_every_row_and_are_noted(
    compare, monkeypatch
):
    orders = []

    def spy(*arguments):
        orders.append(str(batches := list(plan_batches(*arguments))))
        return batches

    monkeypatch.setattr(trainer, "plan_batches", spy)
    assert "not random" not in compare("--injectors ok").out
    outcome = compare("--injectors ok --batches shared")
    assert orders[0] == orders[1] != orders[2] == orders[3]
    assert "Batches are not random" in outcome.out
    assert tiny.cells()["none"]["settings"]["batches"] == "shared"
    assert tiny.cells()["none"]["knowledge"] is None
