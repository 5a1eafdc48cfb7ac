"""A folder that several commands wrote into: `report --all` and `harness runs`."""

import shutil
from pathlib import Path

import pytest

import tiny

PLUGIN = """
import dataclasses, harness

@dataclasses.dataclass(frozen=True)
class Mine(harness.Injector):
    shapes = frozenset(harness.Shape)
    size: int = 1

@harness.hookimpl
def harness_injectors():
    return {"mine": Mine}
"""


def scores(board):
    return {(c["method"], c["task"]): (c["predictions"], c["metrics"]) for c in board["cells"]}


def stored_runs():
    return {path.stem for path in Path("results/runs").glob("*.json")}


@pytest.fixture
def three_commands(compare):
    """The cells that they made."""
    made = {}
    for injector, task in (("ok", "toy"), ("expbert", "toy"), ("ok", "toy-choice")):
        assert compare(f"--injectors {injector} --task {task} --seeds 2").status == 0
        made |= scores(tiny.board())
    return made


def test_one_table_has_them_all_with_no_data(three_commands, harness, plugins, trained):
    last = harness("report results")
    assert "also holds none on toy, ok + window on toy, expbert + window on toy." in last.err
    del plugins["tiny"]
    trained.clear()
    everything = harness("report results --all --format json")
    assert (scores(everything.json), everything.err, trained) == (three_commands, "", [])
    rows = [cell["method"] for cell in everything.json["cells"]]
    assert list(dict.fromkeys(rows)) == ["none", "ok + window", "expbert + window"]
    tested = [cell for cell in everything.json["cells"] if "baseline" in cell["differences"]]
    assert len(tested) == 3
    assert harness("report results --all --format html").out.count("<details>") == 3

    # As the first release left it, with the last leaderboard alone.
    shutil.rmtree("results/tables")
    without_data = harness("report results --all --format json")
    assert "the runs on toy are left out" in without_data.err
    assert list(without_data.json["tasks"]) == ["toy-choice"]
    plugins["tiny"] = tiny
    rebuilt = harness("report results --all --format json")
    assert scores(rebuilt.json) == three_commands
    assert "rebuilt from stored runs" in harness("report results --all").out


@pytest.mark.parametrize("keeps_tables", [True, False])
@pytest.mark.parametrize(
    ("flags", "difference"),
    [
        ("--epochs 2", "epochs: 2 and 1"),
        ("--token-budget 99", "token budget: 99 and None"),
        ("--limit 16", "training examples: "),
    ],
)
def test_other_settings_are_listed_with_both_values(
    compare, harness, flags, difference, keeps_tables
):
    assert compare(f"--injectors ok {flags}").status == 0
    later = compare("--injectors none")
    if not keeps_tables:
        shutil.rmtree("results/tables")
    outcome = harness("report results --all --format json")
    assert [cell["method"] for cell in outcome.json["cells"]] == ["none"]
    for said in (later.err, outcome.err):
        [line] = [line for line in said.splitlines() if line.startswith("ok + window @")]
        assert difference in line
    assert "Removed 0 runs" in harness("runs prune results").out
    assert "Removed 2 runs" in harness("runs prune results --apart").out
    assert stored_runs() == set(tiny.cells()["none"]["runs"])
    assert harness("report results").err == ""


def test_runs_of_older_code_are_superseded_and_can_be_removed(compare, harness):
    line = "--injectors mine --plugin mine.py --workers 0"
    Path("mine.py").write_text(PLUGIN)
    assert compare(line).status == 0
    [old] = tiny.cells()["mine"]["runs"]
    Path("mine.py").write_text(PLUGIN + "# Edited.\n")
    assert "1 of them superseded" in compare(line).err
    listing, before = harness("runs list results").out, stored_runs()
    assert (listing.count("current"), listing.count("superseded")) == (2, 1)
    assert "Removed 1 run " in harness("runs prune results").out
    assert stored_runs() == before - {old}
    assert "superseded" not in harness("runs list results").out


def test_the_rest_of_a_grid_is_current_and_is_rebuilt_with_the_same_choice(compare, harness):
    assert compare("--injectors none --task toy-score --lr 1e-4,1e-2 --seeds 2").status == 0
    chosen = scores(tiny.board())
    assert harness("report results").err == ""
    assert "Removed 0 runs" in harness("runs prune results --apart").out
    Path("results/leaderboard.json").unlink()
    assert scores(harness("report results --all --format json").json) == chosen


def test_the_cell_with_more_seeds_is_shown(compare, harness):
    for seeds in (2, 1):
        assert compare(f"--injectors none --seeds {seeds}").status == 0
    [cell] = harness("report results --all --format json").json["cells"]
    assert cell["seeds"] == [0, 1]


@pytest.mark.parametrize("line", ["report --all", "runs list", "runs prune"])
def test_a_folder_without_results_is_refused(harness, line):
    Path("empty").mkdir()
    outcome = harness(f"{line} empty")
    assert (outcome.status, "Give the --out" in outcome.err) == (2, True)
