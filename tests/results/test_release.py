"""The two promises: what was written against the release works, and what it stored opens.

These tests install each released commit from git, let it make a results folder, and hand that
folder to today's code.
"""

import importlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import golden
import tiny

RELEASES = ("4f483d4", "1c8a5dc")
ROOT = Path(__file__).parents[2]
COMPARE = [
    *(
        "compare",
        "--injectors",
        f"ok,expbert,{golden.CONTINUE},{golden.STAGEWISE},concat:length=16",
    ),
    *("--retrievers", "window,bm25", "--controls", "random", "--task", "golden-regression"),
    *("--model", golden.MODEL, "--plugin", golden.STORED / "golden_plugin.py", "--keep-models"),
    *["--seeds", "1", "--epochs", "1", "--batch-size", "4", "--lr", "0.001", "--workers", "0"],
    *["--device", "cpu", "--precision", "fp32"],
]

pytestmark = [pytest.mark.release, pytest.mark.xdist_group("release")]

OLDEST = pytest.mark.parametrize("release", RELEASES[:1], indirect=True)
"""For a slow check of what the two releases have in common."""


class Release:
    """The released package, its example plugin, and a comparison that the two have run."""

    def __init__(self, commit, folder):
        self.source, self.plugin, self.package = (
            folder / name for name in ("src", "plugin", "old")
        )
        self.results, self.cache = folder / "results", folder / "cache"
        archive = folder / "release.tar"
        if subprocess.run(["git", "archive", "-o", archive, commit], cwd=ROOT).returncode:
            pytest.skip(f"the git history here lacks the released commit {commit}")
        shutil.unpack_archive(archive, self.source)
        installs = {self.package: self.source, self.plugin: self.source / "examples/concat"}
        for target, project in installs.items():
            self.python("-m", "pip", "install", "-q", "--no-deps", "--target", target, project)
        where = self.python("-c", "import harness; print(harness.__file__)", old=True).stdout
        assert where.startswith(str(self.package))
        self.python("-m", "harness", *COMPARE, "--out", self.results, old=True, cache=self.cache)

    def python(self, *arguments, old=False, cache="cache"):
        """Run Python with the released plugin installed, beside the release or today's code."""
        path = [self.package, self.plugin] if old else [self.plugin]
        variables = {"PYTHONPATH": os.pathsep.join(map(str, path)), "HARNESS_CACHE": str(cache)}
        done = subprocess.run(
            [sys.executable, "-P", *map(str, arguments)],
            env=os.environ | variables,
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    return Release(request.param, tmp_path_factory.mktemp("release"))


@pytest.fixture
def released_plugin(release, monkeypatch):
    """Installs the released examples/concat in this process."""
    monkeypatch.syspath_prepend(release.plugin)


def scores(board):
    return {(c["row"], c["task"]): (c["predictions"], c["metrics"]) for c in board["cells"]}


def test_its_folder_is_trained_again_and_loses_nothing(release, released_plugin, harness):
    shutil.copytree(release.results, "results")
    assert scores(harness("report results --all --format json").json) == scores(tiny.board())
    shutil.copytree(release.cache, "cache")
    outcome = harness("", *COMPARE)
    assert (outcome.status, "damaged" in outcome.err) == (0, False), outcome.err
    for file in release.results.glob("runs/*.json"):
        assert Path("results/runs", file.name).read_bytes() == file.read_bytes()
    [kept] = Path("results/tables").glob("*.json")
    assert kept.read_bytes() == (release.results / "leaderboard.json").read_bytes()
    then, now = tiny.cells(release.results), tiny.cells()
    # Its examples/concat takes the name of a built-in.
    assert "is not the built-in one" in str(now["concat:length=16 + window"]["method_notes"])
    assert all(then[row]["runs"] != now[row]["runs"] for row in then)
    # No corrected default touches these rows.
    for row in ("none", "ok + window", "expbert + window", "concat:length=16 + window"):
        assert now[row]["predictions"] == then[row]["predictions"]


def test_its_kept_models_predict_as_they_did(release, released_plugin, harness):
    line = (
        f"predict --split dev --json --device cpu --plugin {golden.STORED}/golden_plugin.py --out"
    )
    for cell in tiny.cells(release.results).values():
        outcome = harness(line, release.results, cell["runs"][0])
        assert [item["prediction"] for item in outcome.json] == cell["predictions"][0]


def test_its_leaderboards_and_configs_open(release, harness):
    for board in (release.results, *release.source.glob("leaderboards/published/*.json")):
        stored = json.loads((board / "leaderboard.json" if board.is_dir() else board).read_bytes())
        again = harness("report --format json", board).json
        for then, now in zip(stored["cells"], again["cells"], strict=True):
            assert (then["predictions"], then["metrics"]) == (now["predictions"], now["metrics"])
    assert harness("report --format latex --appendix", release.results).status == 0
    for config in release.source.glob("configs/*.toml"):
        assert harness("compare --dry-run --config", config).status == 0
    assert harness("analyze drift", shutil.copytree(release.results, "results")).status == 0


@OLDEST
def test_every_command_into_its_folder_is_in_one_table(release, harness, plugins):
    usual, made = COMPARE[COMPARE.index("--model") :], {}
    for injector, task in (
        ("ok", "regression"),
        ("expbert", "regression"),
        ("ok", "classification"),
    ):
        line = ["compare", "--injectors", injector, "--task", f"golden-{task}", *usual]
        release.python("-m", "harness", *line, old=True)
        made |= scores(tiny.board())
    assert "also holds" in harness("report results").err
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(golden.STORED)
        plugins["golden"] = importlib.import_module("golden_plugin")
        assert scores(harness("report results --all --format json").json) == made


@pytest.mark.parametrize("release", RELEASES[1:], indirect=True)
def test_the_tutorials_plugins_run_unchanged(release, compare, plugins, monkeypatch):
    monkeypatch.syspath_prepend(release.source / "examples/maxpool")
    monkeypatch.delitem(sys.modules, "maxpool_plugin", raising=False)
    plugins["maxpool"] = importlib.import_module("maxpool_plugin")
    assert Path(plugins["maxpool"].__file__).is_relative_to(release.source)
    line = "--injectors maxpool,distill --retrievers ngrams --task toy-choice --workers 0 --plugin"
    outcome = compare(line, release.source / "examples/distill/distill.py")
    assert outcome.status == 0, outcome.err
    cells = tiny.cells()
    assert {name: cell["status"] for name, cell in cells.items()} == dict.fromkeys(
        ("none", "maxpool + ngrams", "distill + ngrams"), "complete"
    )
    assert cells["maxpool + ngrams"]["losses"] != cells["none"]["losses"]
    assert min(cells["distill + ngrams"]["losses"]["term"]) > 0


@OLDEST
def test_its_example_plugin_passes_its_own_tests(release):
    release.python("-m", "pytest", "-q", "-c", os.devnull, release.source / "examples/concat")
