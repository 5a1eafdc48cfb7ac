"""What only a fresh process can show."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import tiny

METHODS = ["ok", "expbert", "continue", "ok:site=phrase", "stagewise:corpora=toy"]
WITH_TOY_TASKS = """
import sys, tiny
from harness._cli.app import main
from harness._plugins.registry import Registry
discover = Registry.discover
Registry.discover = lambda files=(): discover({"tiny": tiny}, files)
main(sys.argv[1:])
"""


def python(*arguments, **environment):
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | environment
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_a_seed_gives_the_same_predictions_whatever_the_order_and_hash_seed(models):
    runs = {}
    for hash_seed, injectors in (("1", METHODS), ("2", METHODS[::-1])):
        line = f"compare --injectors {','.join(injectors)} --task toy-score --seeds 2 --device cpu"
        python(
            *("-c", WITH_TOY_TASKS, *line.split(), "--model", models["bert"], "--out", hash_seed),
            PYTHONHASHSEED=hash_seed,
            HARNESS_CACHE=f"cache-{hash_seed}",
        )
        cells = tiny.cells(hash_seed).items()
        runs[hash_seed] = {row: (cell["runs"], cell["predictions"]) for row, cell in cells}
    assert runs["1"] == runs["2"]
    assert len({str(seed) for _, seeds in runs["1"].values() for seed in seeds}) == 12


def test_a_kept_model_gives_its_runs_predictions_in_a_new_process(compare, models):
    model = shutil.copytree(models["roberta"], "pretrained")
    compare("--injectors ok --task toy-score --seeds 2 --keep-models --model", model)
    shutil.rmtree(model)
    [kept] = Path("results/models").glob("toy-score-ok-*seed1*")
    line = f"predict {kept.rename('moved')} --split dev --json --device cpu"
    again = json.loads(python("-c", WITH_TOY_TASKS, *line.split(), HARNESS_CACHE="empty").stdout)
    assert [one["prediction"] for one in again] == tiny.cells()["ok + window"]["predictions"][1]


@pytest.mark.parametrize(
    "line",
    [
        "--help",
        "compare --help",
        "plugins list",
        "data show probe",
        "retrieve --task probe",
        "report a.json --format latex --appendix",
        "gate a.json a.json",
    ],
)
def test_light_commands_import_no_torch(line):
    shutil.copyfile(Path(__file__).parents[1] / "stored/leaderboard-1.json", "a.json")
    Path("tasks.py").write_text("raise SystemExit('the user\\'s own file was imported')")
    log = python("-X", "importtime", "-m", "harness", *line.split()).stderr
    imported = {entry.rpartition("|")[2].strip() for entry in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "transformers", "datasets", "faiss", "matplotlib"}


def test_an_ascii_terminal_still_gets_its_output():
    Path("facts.txt").write_text("A caf\u00e9 sells tea.", encoding="utf-8")
    done = python("-m", "harness", "data", "show", "facts.txt", PYTHONIOENCODING="ascii")
    assert r"A caf\xe9 sells tea." in done.stdout
