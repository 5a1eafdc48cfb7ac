"""A folder that several commands wrote into: `report --all` and `harness runs`."""

import io
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import tiny
from harness import hookimpl
from harness._plan import run as fingerprint
from harness._plan.run import Run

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

    for path in Path("results").iterdir():
        if path.is_file():
            path.unlink()
    from_runs = harness("report results --all --format json")
    assert (from_runs.json["cells"], from_runs.err) == (everything.json["cells"], "")


def everything(harness, *folders):
    board = harness("report --format json", *(folders or ("results", "--all"))).json
    return {cell["method"]: cell for cell in board["cells"]}


def killed(compare, line):
    """The runs of a command that stored them all, and was killed before its leaderboard."""
    assert compare(f"{line} --out killed").status == 0
    made = {path.stem for path in Path("killed/runs").glob("*.json")} - stored_runs()
    for run in made:
        shutil.copyfile(f"killed/runs/{run}.json", f"results/runs/{run}.json")
    return made


@pytest.mark.parametrize("has_requests", [True, False])
@pytest.mark.parametrize(
    ("flags", "difference"),
    [
        ("--token-budget 99", "its token budget is 99, and the table's is none"),
        ("--limit 8", "the smaller experiment"),
    ],
)
def test_other_settings_are_listed_and_are_removed_only_if_asked(
    compare, harness, flags, difference, has_requests
):
    assert compare(f"--injectors ok {flags}").status == 0
    later = compare("--injectors none")
    if not has_requests:
        Path("results/requests.json").unlink()
    outcome = harness("report results --all --format json")
    assert [cell["method"] for cell in outcome.json["cells"]] == ["none"]
    for said in (later.err, outcome.err):
        [line] = [line for line in said.splitlines() if line.startswith("ok + window @")]
        assert difference in line
    assert "Removed 0 runs" in harness("runs prune results --yes").out
    assert "Removed 2 runs" in harness("runs prune results --apart --yes").out
    assert stored_runs() == set(tiny.cells()["none"]["runs"])
    assert harness("report results").err == ""


@pytest.mark.parametrize(
    "trial",
    [
        "--seeds 2 --epochs 2 --limit 8",
        "--seeds 3 --epochs 4 --limit 8",
        "--seeds 1 --epochs 2 --lr 0.01",
        "--seeds 1 --epochs 5",
        "--seeds 2 --epochs 1",
        "--seeds 2 --epochs 0",
        "--seeds 2 --epochs 2 --max-length 8",
    ],
)
def test_a_trial_neither_displaces_full_results_nor_gets_them_deleted(compare, harness, trial):
    assert compare("--injectors none --seeds 2 --epochs 2").status == 0
    full = tiny.cells()["none"]["runs"]
    assert "is left out of `report --all`" in compare(f"--injectors none {trial}").err
    before = stored_runs()
    for _ in ("with its record of requests", "from its runs alone"):
        assert everything(harness)["none"]["runs"] == full
        assert harness("runs prune results --apart --yes").status == 0
        assert stored_runs() == before
        Path("results/requests.json").unlink(missing_ok=True)


def test_a_killed_trial_does_not_displace_full_results(compare, harness):
    assert compare("--injectors none").status == 0
    trial = killed(compare, "--injectors none --limit 8 --seeds 2")
    assert everything(harness)["none"]["runs"] == tiny.cells()["none"]["runs"]
    assert "Removed 0 runs" in harness("runs prune results --apart --yes").out
    assert len(trial & stored_runs()) == 2


def test_of_two_experiments_of_one_size_the_later_is_shown(compare, harness):
    for rate in (0.01, 0.02, 0.01):
        assert compare(f"--injectors none --lr {rate}").status == 0
        assert everything(harness)["none"]["settings"]["learning_rate"] == rate


MINE = "--injectors mine --plugin mine.py --workers 0"


def edit_plugin():
    Path("mine.py").write_text(PLUGIN + "# Edited.\n")


@pytest.fixture
def old_run(compare):
    """Of a plugin that has since been edited and compared again."""
    Path("mine.py").write_text(PLUGIN)
    assert compare(MINE).status == 0
    [old] = tiny.cells()["mine"]["runs"]
    edit_plugin()
    assert "1 of them superseded" in compare(MINE).err
    return old


def test_prune_lists_first_and_deletes_only_when_confirmed(old_run, harness, monkeypatch):
    listing, before = harness("runs list results").out, stored_runs()
    assert (listing.count("current"), listing.count("superseded")) == (2, 1)
    for typed, is_terminal, status in (("y", False, 2), ("", True, 1), ("n", True, 1)):
        monkeypatch.setattr("sys.stdin", stdin := io.StringIO(f"{typed}\n"))
        stdin.isatty = lambda answer=is_terminal: answer
        outcome = harness("runs prune results")
        assert (outcome.status, stored_runs()) == (status, before)
        assert re.search("mine @ .* 1 +superseded", outcome.out)
        assert ("add --yes" in outcome.err) != is_terminal
    monkeypatch.setattr("sys.stdin", stdin := io.StringIO("y\n"))
    stdin.isatty = lambda: True
    assert "Removed 1 run " in harness("runs prune results").out
    assert stored_runs() == before - {old_run}
    assert "superseded" not in harness("runs list results").out


def test_prune_keeps_a_run_that_came_back_into_use_while_it_asked(
    old_run, compare, harness, monkeypatch
):
    def revert(question):
        Path("mine.py").write_text(PLUGIN)
        assert compare(MINE).status == 0

    before = stored_runs()
    monkeypatch.setattr("harness._cli.runs._ask", revert)
    assert "Removed 0 runs" in harness("runs prune results").out
    assert stored_runs() == before


def test_prune_deletes_nothing_while_a_command_runs(old_run, compare, harness, plugins):
    outcomes = []

    def prune(event):
        if event.kind == "finished":
            outcomes.append(harness("runs prune results --apart --yes"))

    plugins["pruner"] = SimpleNamespace(harness_run_event=hookimpl(prune))
    assert compare("--injectors none --folds 2").status == 0
    assert [(each.status, "running comparison" in each.err) for each in outcomes] == [(2, True)] * 2
    assert {old_run, *tiny.cells()["none"]["runs"]} <= stored_runs()
    assert harness("runs prune results --yes").status == 0


@pytest.mark.parametrize("flags", ["", "--lr 0.01", "--folds 2"])
def test_the_runs_of_a_killed_command_are_kept(compare, harness, flags):
    Path("mine.py").write_text(PLUGIN)
    assert compare(MINE).status == 0
    edit_plugin()
    newest = killed(compare, f"{MINE} {flags}")
    before = stored_runs()
    for path in Path("results").rglob("*.json"):
        path.touch()  # As a copy of the folder may leave them.
    assert harness("runs prune results --apart --yes").status == 0
    assert stored_runs() == before
    assert set(everything(harness)["mine"]["runs"]) <= newest


def test_a_killed_trial_of_newer_code_is_kept_after_later_commands(compare, harness):
    Path("mine.py").write_text(PLUGIN)
    assert compare(f"{MINE} --seeds 2").status == 0
    edit_plugin()
    newest = killed(compare, f"{MINE} --lr 0.01")
    assert compare("--injectors none --task toy-score").status == 0
    assert harness("runs prune results --apart --yes").status == 0
    assert newest <= stored_runs()
    assert "outdated" in {caveat["kind"] for caveat in everything(harness)["mine"]["caveats"]}


def test_a_trial_after_the_full_results_may_go_once_it_is_not_the_last_command(compare, harness):
    for flags in ("", "--limit 8", "--task toy-score"):
        assert compare(f"--injectors none {flags}").status == 0
    assert "Removed 1 run " in harness("runs prune results --apart --yes").out
    assert everything(harness)["none"]["settings"]["train_examples"] > 8


def test_code_that_was_restored_supersedes_its_edit(old_run, compare, harness):
    [edited] = tiny.cells()["mine"]["runs"]
    Path("mine.py").write_text(PLUGIN)
    for line in (MINE, "--injectors none"):
        assert compare(line).status == 0
    assert "Removed 1 run " in harness("runs prune results --yes").out
    assert (old_run in stored_runs(), edited in stored_runs()) == (True, False)


def test_a_missing_seed_is_not_hidden_by_a_score_of_the_others(compare, harness):
    assert compare("--injectors none --seeds 3").status == 0
    Path(f"results/runs/{tiny.cells()['none']['runs'][2]}.json").unlink()
    assert everything(harness)["none"]["status"] == "incomplete"
    assert compare("--injectors none --seeds 2").status == 0
    shown = everything(harness)["none"]
    assert (shown["status"], shown["seeds"]) == ("complete", [0, 1])


def test_one_point_of_a_grid_does_not_take_the_grids_runs_from_it(compare, harness, trained):
    line = "--injectors none --task toy-score --select holdout --lr"
    assert compare(f"{line} 1e-4,1e-2").status == 0
    full = tiny.cells()["none"]
    assert (compare(f"{line} 1e-4").status, len(trained)) == (0, 2)
    assert everything(harness)["none"] == full


def test_three_seeds_are_not_given_up_for_one_from_newer_code(compare, harness):
    Path("mine.py").write_text(PLUGIN)
    assert compare(f"{MINE} --seeds 3").status == 0
    three = tiny.cells()["mine"]["runs"]
    edit_plugin()
    for line in (MINE, "--injectors none"):
        assert compare(line).status == 0
        assert "Removed 0 runs" in harness("runs prune results --apart --yes").out
    shown = everything(harness)
    assert shown["mine"]["runs"] == three
    outdated = [n for n, c in shown.items() if "outdated" in {x["kind"] for x in c["caveats"]}]
    assert outdated == ["mine"]
    assert compare(f"{MINE} --seeds 3").status == 0
    assert "Removed 3 runs" in harness("runs prune results --yes").out
    assert stored_runs().isdisjoint(three)


@pytest.mark.parametrize("edited", ["train", "dev"])
def test_full_results_on_data_that_has_changed_say_so(compare, harness, edited):
    Path("own").mkdir()
    for split in ("train", "dev"):
        rows = [f"the cat {split} {'a' * n},0.{n}" for n in range(1, 9)]
        Path(f"own/{split}.csv").write_text("\n".join(["text,score", *rows]))
    assert compare("--injectors none --task ./own --seeds 2").status == 0
    assert compare("--injectors none --task ./own --limit 4").status == 0
    assert "has changed since" not in str(everything(harness)["none"]["caveats"])
    with Path(f"own/{edited}.csv").open("a") as file:
        file.write("\nthe dog ran,0.9")
    assert compare("--injectors none --task ./own").status == 0
    assert "has changed since" in str(everything(harness)["none"]["caveats"])


def test_a_newer_harness_wins_even_if_the_older_ran_last(compare, harness, monkeypatch):
    assert compare("--injectors none").status == 0
    newer = tiny.cells()["none"]["runs"]
    monkeypatch.setattr(fingerprint, "CORE_VERSION", fingerprint.CORE_VERSION - 1)
    assert compare("--injectors ok").status == 0
    assert {name: cell["runs"] for name, cell in everything(harness).items()} == {"none": newer}


def test_a_row_that_needs_one_seed_is_as_full_as_any(compare, harness, monkeypatch, stock_models):
    line = f"--injectors none --epochs 0 --task toy-choice --seeds 3 --model {stock_models('gpt2')}"
    with monkeypatch.context() as patch:
        patch.setattr(fingerprint, "CORE_VERSION", fingerprint.CORE_VERSION - 1)
        patch.setattr(Run, "trains_nothing", False)
        assert compare(line).status == 0
    assert len(stored_runs()) == 3
    assert compare(line).status == 0
    [run] = tiny.cells()["none"]["runs"]
    assert everything(harness)["none"]["runs"] == [run]
    assert harness("runs prune results --yes").status == 0
    assert stored_runs() == {run}


def test_the_appendix_counts_each_seeds_stage(compare, harness):
    assert compare("--injectors continue --seeds 2").status == 0
    assert re.search(r"Pretraining stages +2\n", harness("report results --appendix").out)


def test_a_control_from_a_plugins_older_code_is_not_used(compare, harness):
    line = f"{MINE} --seeds 2"
    retrieving = PLUGIN.replace("harness.Injector", "harness.RetrievingInjector")
    Path("mine.py").write_text(retrieving)
    assert compare(f"{line} --controls random,empty").status == 0
    assert everything(harness)["mine + window"]["differences"].keys() > {"random", "empty"}
    Path("mine.py").write_text(retrieving + "# Edited.\n")
    assert compare(line).status == 0
    assert list(everything(harness)) == ["none", "mine + window"]


@pytest.mark.parametrize("setting", ["cluster", "group"])
def test_the_latest_clusters_and_groups_hold_for_every_row(compare, harness, setting):
    Path("own").mkdir()
    for split in ("train", "dev"):
        rows = [
            f"the {animal} {split} {'a' * n},{(n * 7 + len(animal)) % 10 / 10},{animal}"
            for animal in ("cat", "bird", "horse")
            for n in range(1, 7)
        ]
        Path(f"own/{split}.csv").write_text("\n".join(["text,score,animal", *rows]))
    settings = 'text = "text"\nlabel = "score"\n'
    Path("own/task.toml").write_text(settings)
    Path("kb.txt").write_text("the cat sat\nthe bird flew\n")
    line = "--task ./own --knowledge kb.txt --retrievers window --seeds 2 --injectors"
    assert compare(f"{line} ok").status == 0
    before = everything(harness)
    shutil.copyfile("results/leaderboard.json", "before.json")
    Path("own/task.toml").write_text(f'{settings}{setting} = "animal"\n')
    assert compare(f"{line} none").status == 0
    merged = harness("report before.json results")
    assert (merged.status, f"in different {setting}s" in merged.err) == (2, True)

    shown = everything(harness)
    assert compare(f"{line} ok").status == 0
    expected = everything(harness, "results")
    for part in ("metrics", "groups", "differences", "group_differences"):
        assert shown["ok + window"][part] == expected["ok + window"][part]
    changed = "differences" if setting == "cluster" else "group_differences"
    assert shown["ok + window"][changed] != before["ok + window"][changed]


def test_the_latest_metrics_hold_for_every_row(compare, harness, trained):
    Path("own").mkdir()
    for split in ("train", "dev"):
        rows = [f"the cat {split} {'a' * n},0.{n}" for n in range(1, 9)]
        Path(f"own/{split}.csv").write_text("\n".join(["text,score", *rows]))
    for injector, metric in (("none:lr=0.01", "pearson"), ("none", "spearman")):
        Path("own/task.toml").write_text(f'metrics = ["{metric}"]')
        assert compare(f"--task ./own --injectors {injector}").status == 0
    assert [list(cell["metrics"]) for cell in everything(harness).values()] == [["spearman"]] * 2
    assert len(trained) == 2


def test_rows_of_an_edited_knowledge_file_keep_to_their_own_controls(compare, harness):
    line = "--task toy-score --knowledge kb.txt --retrievers bm25 --seeds 2 --injectors"
    facts = [f"the {animal} help a cat" for animal in ("dog", "owl", "fox", "bird")]
    Path("kb.txt").write_text("\n".join(facts))
    assert compare(f"{line} concat --controls random,empty").status == 0
    old = tiny.cells()["concat + bm25"]
    shutil.copyfile("results/leaderboard.json", "before.json")
    Path("kb.txt").write_text("\n".join(facts[1:]))
    assert compare(f"{line} concat").status == 0
    new = tiny.cells()["concat + bm25"]

    def check(shown):
        tested = {tuple(cell["runs"]): set(cell["differences"]) for cell in shown.values()}
        assert tested[tuple(old["runs"])] == {"baseline", "random", "empty"}
        assert "random" not in tested[tuple(new["runs"])]
        assert len(shown) == 5
        return {name for name in shown if "bm25" in name}

    names = check(everything(harness))
    assert all(re.fullmatch(r"[^[]+ \[kb\.txt \w{8}\]", name) for name in names)
    assert check(everything(harness, "before.json", "results")) == names
    assert "Removed 0 runs" in harness("runs prune results --apart --yes").out
    Path("results/requests.json").unlink()
    check(everything(harness))


@pytest.mark.usefixtures("tiny_validation")
def test_the_rest_of_a_grid_is_current_and_its_runs_give_the_same_choice(compare, harness):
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
