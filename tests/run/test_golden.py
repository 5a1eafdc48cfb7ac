"""A stored run is reused by its fingerprint, so one fingerprint must always mean one result."""

import json
from dataclasses import fields, make_dataclass
from pathlib import Path

import pytest

import golden
from harness._plugins.options import Configured, spell
from harness._plugins.registry import Registry
from harness_injectors.ok import OKTransformer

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
        assert runs[title]["losses"] == pytest.approx(recorded["losses"], **golden.TOLERANCE), (
            f"{title} has other losses under the same fingerprint. If that is intended, raise "
            "the version of the plugin or of the core, and run `python tests/golden.py`."
        )


def identity(cls, **options):
    return Configured("", cls(**options), {}).identity


def test_a_built_in_is_identified_by_its_version_and_not_by_its_name_or_code(monkeypatch):
    released = identity(OKTransformer)
    renamed = make_dataclass(
        "Renamed",
        [("gate", bool, False)],
        bases=(OKTransformer,),
        frozen=True,
        namespace={"results_version": "ok/1"},
    )
    renamed.__module__ = "harness_injectors.elsewhere"
    assert identity(renamed) == released
    assert identity(renamed, gate=True) != released
    monkeypatch.setattr(OKTransformer, "results_version", "ok/2")
    assert identity(OKTransformer) != released


def test_every_built_in_declares_a_version_and_keeps_its_defaults():
    """A fingerprint leaves out a later option at its default, so a default needs a new version."""
    registry = Registry.discover()
    defaults = {
        vars(catalog[name])["results_version"]: {
            field.name: spell(field.default) for field in fields(catalog[name])
        }
        for catalog in (registry.injectors, registry.retrievers)
        for name in catalog
        if catalog.origins[name].startswith("harness_")
    }
    assert defaults == json.loads((golden.STORED / "defaults.json").read_bytes())


def test_the_names_in_stored_files_are_still_those_of_the_release():
    """Weights and manifests are stored by attribute names, which therefore cannot change."""
    golden.run_case("ok", "results", injectors="ok,expbert:mlp=4,continue", keep_models=True)
    today = golden.stored_names(Path("results"))
    for kind, names in json.loads((golden.STORED / "names.json").read_bytes()).items():
        assert set(names) <= set(today[kind]), kind
