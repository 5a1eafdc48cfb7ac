"""Small comparisons whose fingerprints and losses are recorded in stored/golden.json.

`python tests/golden.py` records the runs that the file lacks, and those whose fingerprint has
changed because a version was raised. It never replaces the losses of a fingerprint that it already
has.
"""

import json
import os
import re
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest

import harness

STORED = Path(__file__).resolve().parent / "stored"
RECORD, MODEL = STORED / "golden.json", STORED / "pretrained"

CONTINUE = "continue:learning_rate=0.001:batch_size=8"
STAGEWISE = "stagewise:corpora=golden:learning_rate=0.001:epochs=1:batch_size=8"
TOLERANCE = {"rel": 2e-4, "abs": 5e-5}
"""It covers another processor's rounding."""
CASES = {
    "ok": {"injectors": "ok,ok:wiring=released,ok:site=cls,ok:site=phrase,ok:encoder=frozen"},
    "expbert": {"injectors": "expbert,expbert:interpreter=frozen:mlp=8"},
    "stages": {"injectors": f"continue,{CONTINUE},{STAGEWISE}"},
    "auxiliary": {
        "injectors": "stagewise:corpora=none:auxiliary=golden-auxiliary",
        "task": "golden-multiple-choice",
        "limit": 12,
    },
    "shapes": {
        "injectors": "ok,expbert",
        "task": "golden-regression,golden-multiple-choice,golden-cloze",
    },
    "controls": {"injectors": f"ok,{CONTINUE}", "controls": "random,empty"},
    "validation": {"injectors": "ok", "select": "holdout", "limit": 14, "seeds": 2},
    "batching": {"injectors": "ok", "batches": "shared", "token_budget": 100},
    "outside plugin": {"injectors": "appending", "retrievers": "window,overlap"},
    "concat": {
        "injectors": "concat,concat:position=between,concat:position=after",
        "retrievers": "bm25",
        "task": "golden-multiple-choice",
        "max_length": 48,
    },
    "candidate queries": {
        "injectors": "concat,ok",
        "task": "golden-multiple-choice,golden-cloze",
        "query": "candidate",
    },
    "adapters": {
        "injectors": "lora,lora:stage_epochs=1:stage_batch_size=8,kadapter:epochs=1:batch_size=8",
    },
    "sentence vectors": {
        "injectors": "kblam,knowbert",
        "set": {f"{name}.sentence_encoder": str(MODEL) for name in ("kblam", "knowbert")},
    },
    "recurrent": {"injectors": "attentive-reader:hidden_size=8", "task": "golden-multiple-choice"},
    "dense": {"injectors": "ok", "retrievers": "dense", "set": {"dense.model": str(MODEL)}},
}


def run_case(name, out, **options):
    """Train one case, and return each run's fingerprint and losses by a readable name."""
    defaults = {
        "task": "golden-classification",
        "model": MODEL,
        "plugin": STORED / "golden_plugin.py",
        "preset": "quick",
        "seeds": 1,
        "epochs": 1,
        "batch_size": 4,
        "lr": 1e-3,
        "device": "cpu",
        "precision": "fp32",
        "workers": 0,
        "forgetting": "none",
    }
    # The lemmatiser's version is in the fingerprints, which must not depend on the day's install.
    version = patch("harness_retrievers.window.version", lambda _: "2.0.0")
    with version, patch.multiple("harness._data.splits", _LEAST=1, _WANTED=1):
        board = harness.compare(**defaults | CASES[name] | options, out=out)
    runs = {}
    for cell in board.cells:
        assert cell.status != "failed", cell.reason
        for seed, fingerprint in zip(cell.seeds, cell.runs, strict=True):
            losses = json.loads(Path(out, "runs", f"{fingerprint}.json").read_bytes())["losses"]
            title = f"{cell.method}, {cell.task}, seed {seed}"
            runs[title] = {"fingerprint": fingerprint, "losses": losses}
    return runs


def stored_names(out):
    """The keys and tensor names of the files that a comparison has written, by kind of file."""
    from safetensors import safe_open

    def keys(path):
        if path.suffix == ".json":
            return json.loads(path.read_bytes()).keys()
        with safe_open(path, "numpy") as file:
            # One layer stands for all.
            return {re.sub(r"(layers|integrations)\.\d+", r"\1.N", name) for name in file.keys()}  # noqa: SIM118

    kinds = {
        "run": out.glob("runs/*.json"),
        "manifest": out.glob("models/*/run.json"),
        "kept weights": out.glob("models/*/*.safetensors"),
    }
    return {kind: sorted(set().union(*map(keys, files))) for kind, files in kinds.items()}


def record():
    recorded = json.loads(RECORD.read_bytes()) if RECORD.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HARNESS_CACHE"] = f"{folder}/cache"
        for name in CASES:
            known = recorded.setdefault(name, {})
            for title, run in run_case(name, Path(folder, "results")).items():
                if (old := known.get(title, {})).get("fingerprint") != run["fingerprint"]:
                    # Losses that hold are left as they are, so that rounding cannot add up.
                    holds = run["losses"] == pytest.approx(old.get("losses", []), **TOLERANCE)
                    known[title] = run | ({"losses": old["losses"]} if holds and old else {})
                    print(f"Recorded {name}: {title}, with {'the same' if holds else 'new'} losses")
    RECORD.write_text(json.dumps(recorded, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    record()
