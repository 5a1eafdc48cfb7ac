"""A stored run is reused by its fingerprint, so one fingerprint must always mean one result."""

import json

import pytest

import golden

RECORDED = json.loads(golden.RECORD.read_bytes())


@pytest.mark.parametrize("case", golden.CASES)
def test_fingerprints_and_losses_are_as_recorded(case):
    if case == "dense":
        pytest.importorskip("faiss", reason="install the faiss-cpu or the faiss-gpu extra")
    runs = golden.run_case(case, "results")
    assert runs.keys() == RECORDED[case].keys()
    for title, recorded in RECORDED[case].items():
        assert runs[title]["fingerprint"] == recorded["fingerprint"], (
            f"{title} has a new fingerprint, so users' stored runs would be trained again. "
            "If that is intended, run `python tests/golden.py`."
        )
        # The tolerance covers another processor's rounding.
        assert runs[title]["losses"] == pytest.approx(recorded["losses"], rel=2e-4, abs=5e-5), (
            f"{title} has other losses under the same fingerprint. If that is intended, raise "
            "the version of the plugin or of the core, and run `python tests/golden.py`."
        )
